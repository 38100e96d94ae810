"""Find a part in many images, and the defects in a texture."""

import numpy as np
from skimage import data

import epitomic as ep
from epitomic.model.source import open_sources
from epitomic.tasks.retrieval.thumbnails import reddened, thumbnail
from figures import save

coins = data.coins()
views = [coins[y : y + 96, x : x + 96] for y in (10, 110, 200) for x in range(0, 288, 70)]
views += [
    data.camera()[y : y + 96, x : x + 96] for y in range(60, 400, 80) for x in (100, 200, 300)
]
index = ep.build_index(views)
hits = ep.search(index, like=6, region=np.s_[0:36, 12:58])

sources = open_sources(views, None, None, None)
panels = {
    f"Hit {n}": thumbnail(sources[hit.number], hit, 256) for n, hit in enumerate(hits.best(4), 1)
}

good, sample = data.gravel()[:256], data.gravel()[256:, :256].copy()
sample[60:84, 150:174] = data.page()[50:74, 200:224]
sample[170:190, 50:70] = sample[170:190, 50:70].mean()
heat = ep.heat_map(sample, ep.build_index(good))

panels |= {
    "The index's epitome": 128 + 60 * index.epitome.mean,
    "Good gravel": good[:, :256],
    "With a blank, and a scrap of print": sample,
    "Heat map": reddened(np.dstack([sample] * 3).astype(float), heat),
}
save("retrieval", panels)
