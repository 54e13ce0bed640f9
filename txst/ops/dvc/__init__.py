"""DVC: the versioned data, the graph of stages, and the remote."""
