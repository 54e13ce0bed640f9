"""Descriptions of styles, which an open model trains on beside the names of the collections' styles.

Prompts that the model is scored on must stay out of this list, or the scores would say nothing about unseen text.
"""

from collections.abc import Collection

import numpy as np

from txst.data.names import fold


def _listed(text: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in text.split(","))


MEDIA = _listed(
    """an oil painting, an acrylic painting, a gouache painting, a tempera panel, a fresco, an encaustic painting,
    a graphite drawing, a pen and ink drawing, a ballpoint doodle, a chalk drawing, a crayon drawing, a line drawing,
    a contour drawing, a silverpoint study, a red chalk study, a marker illustration, a brush drawing, a quick study,
    a cross-hatched drawing, a stippled drawing, a scribble, a technical drawing, a coloring book page, an engraving,
    an etching, a lithograph, a linocut, a mezzotint, an aquatint, a screen print, a risograph, a block print,
    a halftone print, a stencil, a poster, a paper collage, a paper cutout, a tapestry, an embroidery, a quilt,
    a batik, a knitted fabric, a carpet, a tiled wall, a glazed ceramic, an enamel inlay, a marquetry panel,
    a stone relief, a wood carving, a mural, graffiti, spray paint, an airbrush illustration, a finger painting,
    a palette knife painting, a drip painting, a wet translucent wash, a silk painting, a cartoon, an anime still,
    a manga page, a storybook illustration, a vector illustration, pixel art, low poly art, a digital painting,
    concept art, a daguerreotype, a cyanotype, a polaroid, a film still, a photocopy, a newspaper print,
    an illuminated manuscript, a cave painting, a scratchboard, a beadwork, a sand painting, a tattoo, a map"""
)
MOVEMENTS = _listed(
    """impressionism, post-impressionism, neo-impressionism, expressionism, abstract expressionism, fauvism, futurism,
    surrealism, symbolism, romanticism, realism, baroque, rococo, mannerism, the high renaissance, gothic art,
    neoclassicism, the Dutch golden age, tenebrism, chiaroscuro, tonalism, luminism, art nouveau, art deco, Bauhaus,
    constructivism, suprematism, De Stijl, orphism, vorticism, dada, op art, minimalism, color field painting,
    geometric abstraction, naive art, folk art, outsider art, street art, psychedelic art, ukiyo-e, Persian miniature,
    Chinese landscape painting, ancient Egyptian art, Greek vase painting, Aboriginal dot art, Islamic ornament,
    Mexican muralism, socialist realism, the Pre-Raphaelites, the Vienna Secession, cloisonnism, cyberpunk, steampunk,
    vaporwave, glitch art, film noir, mid-century advertising, sixties graphic design, medieval art"""
)
PALETTES = _listed(
    """monochrome, grey, high contrast black, pale white, red, crimson, orange, yellow, gold, green, emerald, teal,
    turquoise, blue, navy, indigo, purple, violet, pink, brown, ochre, beige, silver, rainbow, earth-toned,
    candy-colored, fluorescent, muted, faded, vivid, primary-colored, warm, cold, red and black, blue and white,
    orange and teal, pink and green, yellow and purple, black and gold, yellowed antique"""
)
MOODS = _listed(
    """gloomy, shadowy, candlelit, moonlit, nocturnal, sunlit, glowing, luminous, misty, stormy, rainy, snowy, frosty,
    fiery, sunset, dawn, springtime, summer, tropical, desert, underwater, dreamy, eerie, cheerful, melancholy,
    delicate, bold, flat, angular, faceted, swirling, blurry, grainy, weathered, ornate, loose, unfinished, vintage"""
)
MATERIALS = _listed(
    """marble, granite, rusty metal, polished chrome, hammered copper, gold leaf, wood grain, tree bark, brick,
    cobblestones, concrete, peeling paint, parchment, crumpled paper, canvas, denim, wool, lace, velvet, leather, fur,
    feathers, fish scales, honeycomb, moss, leaves, flowers, straw, sand dunes, clay, lava, flames, smoke, clouds,
    water ripples, frost, crystals, shattered glass, jewels, soap foam, a galaxy, lightning, circuit boards, confetti,
    polka dots, stripes, zigzags, spirals, plaid, paisley, camouflage, leopard spots, small tiles, triangles, a grid"""
)
# No living artist belongs here. A team that may train on one names them in align.descriptions.
ARTISTS = _listed(
    """Fra Angelico, Piero della Francesca, Giovanni Bellini, Tintoretto, Paolo Veronese, Lucas Cranach, Hans Holbein,
    Giuseppe Arcimboldo, Artemisia Gentileschi, Georges de La Tour, Frans Hals, Anthony van Dyck, Nicolas Poussin,
    Claude Lorrain, Francisco de Zurbaran, Canaletto, Antoine Watteau, Jean-Honore Fragonard, Piranesi,
    Thomas Gainsborough, Jacques-Louis David, Ingres, William Blake, John Constable, Ivan Aivazovsky, Albert Bierstadt,
    Camille Corot, Honore Daumier, Jean-Francois Millet, Ilya Repin, James Whistler, Winslow Homer, Joaquin Sorolla,
    Camille Pissarro, Berthe Morisot, Mary Cassatt, Childe Hassam, Henri-Edmond Cross, Odilon Redon, Gustave Moreau,
    Pierre Bonnard, Edouard Vuillard, Felix Vallotton, Aubrey Beardsley, William Morris, Dante Gabriel Rossetti,
    Utagawa Hiroshige, Kitagawa Utamaro, Qi Baishi, Andre Derain, Maurice de Vlaminck, Raoul Dufy, Franz Marc,
    August Macke, Ernst Ludwig Kirchner, Emil Nolde, Kathe Kollwitz, Oskar Kokoschka, Chaim Soutine, Otto Dix,
    Juan Gris, Fernand Leger, Robert Delaunay, Umberto Boccioni, Lyonel Feininger, El Lissitzky, Hilma af Klint,
    Giorgio de Chirico, Giorgio Morandi, Max Ernst, Yves Tanguy, Tamara de Lempicka, Georgia O'Keeffe, Grant Wood,
    Andrew Wyeth, Norman Rockwell, Nicholas Roerich, Tom Thomson, M. C. Escher, Alexander Calder, Jean Dubuffet,
    Willem de Kooning, Franz Kline, Joan Mitchell, Helen Frankenthaler, Francis Bacon, Lucian Freud, Victor Vasarely,
    Hundertwasser, Jean-Michel Basquiat, Zdzislaw Beksinski, H. R. Giger, Moebius, Herge, Leonid Afremov, Ansel Adams"""
)
COMBINATIONS = 600  # of a medium with a palette or a mood, which teach that such words add up
COMBINATION_SHARE = 0.4
EXTRA_SHARE = 5.0  # the descriptions in align.descriptions are drawn this many times as often


def descriptions(
    extra: Collection[str] = (), *, built_in: bool = True, removed: Collection[str] = ()
) -> dict[str, float]:
    """Each description with its sampling weight, `extra` last. Those that name a `removed` style are left out."""
    shares: dict[str, float] = {}
    if built_in:
        rng, qualities = np.random.default_rng(0), (*PALETTES, *MOODS)
        paintings = (f"{quality} painting" for quality in qualities)
        shares = dict.fromkeys((*MEDIA, *MOVEMENTS, *MATERIALS, *ARTISTS, *paintings), 1.0)
        for _ in range(COMBINATIONS):
            medium = MEDIA[rng.integers(len(MEDIA))].removeprefix("an ").removeprefix("a ")
            shares.setdefault(f"{qualities[rng.integers(len(qualities))]} {medium}", COMBINATION_SHARE)
    shares |= dict.fromkeys(extra, EXTRA_SHARE)
    return {text: share for text, share in shares.items() if not any(_mentions(text, name) for name in removed)}


def _mentions(description: str, name: str) -> bool:
    """The list of artists may have a shorter form than a collection does, such as Ingres."""
    words, sought = f" {fold(description)} ", f" {fold(name)} "
    return sought in words or (description in ARTISTS and sought.endswith(words))
