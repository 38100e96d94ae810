"""Split two textures with no help, see behind a fence, and cut out a cup by strokes."""

import numpy as np
from skimage import data

import epitomic as ep
from figures import save

y, x = np.indices((192, 192))
wall = data.brick()[:192, :192]
textures = np.where(np.hypot(y - 96, x - 96) < 60, data.grass()[:192, :192], wall)
fenced = np.where(((y + x) % 40 < 6) | ((y - x) % 40 < 6), 30, wall)

photo = data.coffee()[::2, 100:500:2]
strokes = np.zeros(photo.shape[:2], np.uint8)
strokes[15:170, 90:93] = strokes[140:143, 15:170] = 1
strokes[4:7, 4:45] = strokes[4:7, 160:196] = strokes[195:198, 150:196] = 2

panels = {}
for name, image in (("Textures", textures), ("Fence", fenced)):
    found = ep.separate_layers(image)
    panels |= {name: image, f"{name}: alpha": 255 * found.alpha}
    panels |= {f"{name}: shape epitome": 255 * found.model.shape.mean, f"{name}: back": found.back}

found = ep.separate_layers(photo, scribbles=strokes, channel_axis=-1)
painted = np.choose(strokes[..., None], [photo, (255, 255, 0), (0, 128, 255)])
panels |= {"Strokes": painted, "Alpha": 255 * found.alpha}
panels |= {"Front and back epitomes": found.model.epitome.mean}
panels |= {"Cut out": photo * found.alpha[..., None]}
save("layers", panels)
