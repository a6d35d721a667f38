"""The shapes of ArcFace's IResNet-50."""

# Its 3x3 convolutions that feed a PReLU, then its strided ones: the input's side and channels, the
# output's channels, and the stride.
LAYERS = [
    (112, 3, 64, 1),
    (112, 64, 64, 1),
    (56, 64, 64, 1),
    (56, 64, 128, 1),
    (28, 128, 128, 1),
    (28, 128, 256, 1),
    (14, 256, 256, 1),
    (14, 256, 512, 1),
    (7, 512, 512, 1),
    (112, 64, 64, 2),
    (14, 512, 512, 2),
]
# The channels and the side of what its PReLUs see. With one slope or one for each channel, in three
# types, they make 48 cases.
PRELUS = [(64, 112), (64, 56), (128, 56), (128, 28), (256, 28), (256, 14), (512, 14), (512, 7)]
TRAINING_BATCH = 512
