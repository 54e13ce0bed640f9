from components.assembly import assemble


def build(graph, until=None, target=None):
    return assemble("toy", graph, until, target)
