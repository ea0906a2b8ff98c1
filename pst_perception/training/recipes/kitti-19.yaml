# SemanticKITTI's 19 standard classes, for the full set.
extends: lidar-seg
classes: [car, bicycle, motorcycle, truck, other-vehicle, person, bicyclist, motorcyclist, road, parking, sidewalk,
          other-ground, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
augmentation:
  paste: [bicycle, motorcycle, truck, other-vehicle, person, bicyclist, motorcyclist, pole, traffic-sign]
epochs: 30
epoch_steps: null
batch: 8
