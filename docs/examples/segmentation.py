"""A few strokes label another mosaic, and one tagged eye finds the other."""

import numpy as np
from skimage import data, draw
from skimage.color import label2rgb

import epitomic as ep
from figures import save

textures = [data.brick(), data.grass(), data.gravel()]
textures = [(each - each.mean()) / each.std() * 35 + 128 for each in textures]
y, x = np.indices((256, 256))
first = np.where(y < 100, 0, np.where(x < 128, 1, 2))
second = np.where(np.hypot(y - 128, x - 128) < 70, 0, np.where(x + y < 256, 2, 1))
painted = np.choose(first, [each[:256, :256] for each in textures])
other = np.choose(second, [each[256:, 256:] for each in textures])
strokes = (1 + first) * np.isin(y // 3, (10, 23, 45, 70)) * (abs(x % 128 - 64) < 35)

model = ep.learn_labels(painted, strokes, names={1: "brick", 2: "grass", 3: "gravel"})
labels = ep.segment(other, model)
clusters = ep.segment(other, ep.cluster_textures(other, 3))

face = data.astronaut()[30:190, 140:300]
eye = np.zeros(face.shape[:2], int)
eye[draw.disk((71, 63), 6)] = 1
found = ep.detect(face, ep.tag_epitome(ep.learn(face, channel_axis=-1), eye, image=face))
ringed = face.copy()
for point in found.points[:2]:
    ringed[draw.circle_perimeter(*point, 9, shape=eye.shape)] = 255, 255, 0


def tinted(classes, image):
    return 255 * label2rgb(classes, image.clip(0, 255) / 255, alpha=0.4, saturation=1)


panels = {
    "Strokes": tinted(strokes, painted),
    "Another image, segmented": tinted(labels, other),
    "Its uncertainty": 255 * ep.segment_uncertainty(other, model),
    "Clusters, without labels": tinted(clusters, other),
    "One eye tagged": tinted(eye, face),
    "The two best detections": ringed,
}
save("segmentation", panels, columns=3)
print(f"{(labels == second + 1).mean():.0%} of the pixels are right")
