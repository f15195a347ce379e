{"classes": ["benign", "malignant"], "size": 16, "settings": {"backbone": {"name": "resnet10t", "width": 0.016}, "train": {"epochs": 1, "batch": 8}}}
