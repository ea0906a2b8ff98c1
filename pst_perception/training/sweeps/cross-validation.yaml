# `action-small` beside a plain first layer, each on two folds of MSR-Action3D's training subjects.
# Subject 4 lacks seven classes, so it always trains.
action-small:
  subjects 1 and 2: &one {extends: action-small, validation_subjects: [1, 2]}
  subjects 3 and 5: &two {extends: action-small, validation_subjects: [3, 5]}
balls for nearest points:
  subjects 1 and 2: {<<: *one, model: &balls {network: {layers: {1: {variant: full, mid: 32, neighbours: 12}}}}}
  subjects 3 and 5: {<<: *two, model: *balls}
