# The shipped `action` model. `everyday` has seen all five training subjects, so none of them can validate it.
start_from: everyday
model: {network: {dropout: 0.3}}
augmentation:
  {mirror: true, stretch: 0.18, size: 0.15, yaw: 40, pitch: 14, roll: 6, tempo: 1.7, warp: 0.3, bend: 0.042,
   noise: 0.025, drift: 0.2, mishaps: 0.06}
validation_subjects: []
simulated_takes: 30
simulated_share: 0.22
room_takes: 1
everyday_takes: 600
everyday_share: 0.2
balanced: true
optimizer: muon
epochs: 24
epoch_steps: 250
learning_rate: 0.0015
weight_decay: 0.05
label_smoothing: 0.1
