"""Where targets truly are: box files, datasets, and labelling by key frames or by motion capture."""
