classes: [benign, malignant]
image_size: 16
attribute: age
bins: [60]
settings:
  method: moments
  model: {model: ./weights/dino, revision: sha-03c4a5d3c2a3}
  min_cell: 2
