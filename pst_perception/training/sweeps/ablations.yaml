# Groups of runs. Each run is a training configuration. Equal runs are trained once.
clip length:
  4: {extends: ablation-pst, model: {window: 4}}
  8: {extends: ablation-pst, model: {window: 8}}
  16: {extends: ablation-pst, model: {window: 16}}
  24: &base {extends: ablation-pst}
temporal kernel:
  1:
    extends: ablation-pst
    model: {network: {layers: {all: {frames: 1, padding: [0, 0]}}}}
  3: *base
  5:
    extends: ablation-pst
    model: {network: {layers: {2: &a {frames: 5, padding: [2, 1]}, 3: &b {frames: 5, padding: [2, 2]}, 4: *a, 5: *b}}}
radius:
  0.06 m:
    extends: ablation-pst
    model: {network: {layers: {all: {radius: 0.24}, 1: {radius: 0.06}, 2: {radius: 0.12}, 3: {radius: 0.12}}}}
  0.23 m: *base
  0.77 m:
    extends: ablation-pst
    model: {network: {layers: {all: {radius: 3.08}, 1: {radius: 0.77}, 2: {radius: 1.54}, 3: {radius: 1.54}}}}
convolution:
  full: *base
  displacement only: {extends: ablation-pst, model: {network: {layers: {all: {variant: displacement}}}}}
  sharing only: {extends: ablation-pst, model: {network: {layers: {all: {variant: sharing}}}}}
  not disentangled: {extends: ablation-pst, model: {network: {layers: {all: {variant: entangled}}}}}
  PointConv: {extends: ablation-pst, model: {network: {layers: {all: {variant: pointconv}}}}}
layers:
  2: {extends: ablation-pst, model: {network: {layers: {3: null, 4: null, 5: null, 6: null}}}}
  4: {extends: ablation-pst, model: {network: {layers: {5: null, 6: null}}}}
  6: *base
ASTA:
  full: {extends: ablation-asta}
  no attention: {extends: ablation-asta, model: {network: {layers: {all: {attention: false}}}}}
  no anchors: {extends: ablation-asta, model: {network: {layers: {all: {anchors: false, neighbours: 32}}}}}
