# C²ASR's Figure 1 with two good encoders, both frozen. One learned with labels, and one without.
preset: adapt
threads: 1
set:
  method: c2asr_lib.studies.frozen_stability:FrozenStability
  dataset: cifar10
  tasks: 1
  train_per_class: 200
  test_per_class: 20  # the test is of training images; these only show that the encoder is good
  image_size: 112
  crop_min_area: 0.2  # the paper's views
  epochs: 50
  batch_size: 100
  extendable: false
grid:
  backbone: [timm:resnet18.a1_in1k, timm:vit_small_patch14_dinov2.lvd142m]
  seed: [10, 11, 12, 13, 14]
