"""Where an action network's layers respond."""

import numpy as np
import torch

from pst_perception.stream.model import ActionModel
from pst_perception.stream.results import Prediction


@torch.inference_mode()
def layer_strengths(model: ActionModel, window: tuple[np.ndarray, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each layer: its points (L', M, 3), and their features' L1 norms (L', M), from 0 to 1 over the window."""
    levels = []
    for points, features in model.network.layers(torch.from_numpy(np.stack(window))[None].to(model.device)):
        strength = features[0].abs().sum(2)
        strength = (strength - strength.min()) / (strength.max() - strength.min()).clamp(min=1e-9)
        levels.append((points[0].cpu().numpy(), strength.cpu().numpy()))
    return levels


def activations(model: ActionModel, prediction: Prediction) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each layer's newest frame: its points (M, 3) in the cloud's frame, and their strengths (M,)."""
    rotation = prediction.person.to_cloud[:3, :3]
    shift = prediction.person.to_cloud[:3, 3]
    return [(xyz[-1] @ rotation.T + shift, strength[-1]) for xyz, strength in layer_strengths(model, prediction.window)]
