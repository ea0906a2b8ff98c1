# The shipped `everyday` model.
model:
  rate: 15
  window: 23
  points: 512
  background: true
  network:
    family: pstnet
    frame_step: 2
    centroid_offsets: true
    output_norm: true
    layers:
      - {variant: nearest, mid: 64, out: 128, radius: 0.25, frames: 3, spatial_stride: 4}
      - {mid: 128, out: 128, radius: 0.6, spatial_stride: 8, neighbours: 24}
    point_pool: both
    pooled_layers: 2
    time_layers: [256, 256]
    joints: true
    dropout: 0.15
classes: [walk, sit_down, stand_up, fall, pick_up, wave, raise_hand, beckon, stop, point, clap]
augmentation:
  {mirror: true, stretch: 0.12, size: 0.1, yaw: 15, pitch: 14, roll: 6, tempo: 1.4, warp: 0.25, bend: 0.03,
   noise: 0.02, drift: 0.15, mishaps: 0.06}
takes_a_class: 320
made_up_takes: 210
invented_gestures: 400
room_takes: 160
validation_room_takes: 180
optimizer: muon
epochs: 50
refit_epochs: 8
epoch_steps: 500
batch: 32
learning_rate: 0.008
weight_decay: 0.05
label_smoothing: 0.05
