tubes:
  plain: {extends: moving-mnist}
  tracked: {extends: moving-mnist, model: {network: {layers: {all: {variant: tracked}}}}}
