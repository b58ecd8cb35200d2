"""Small, randomly initialised policies of LeRobot's own classes. Without LeRobot these tests skip."""

import importlib
from unittest import mock

import pytest
import torch
from backbone import write_backbone

STATISTICS = {
    "mean": [0.0, 5.0],
    "std": [2.0, 1.0],
    "min": [-3.0, 3.0],
    "max": [3.0, 7.0],
    "q01": [-2.0, 4.0],
    "q99": [2.5, 6.0],
    "q10": [-1.0, 4.5],
    "q90": [1.5, 5.5],
}


@pytest.fixture(scope="session", autouse=True)
def _needs_lerobot():
    pytest.importorskip("lerobot.policies", reason="run .ci/lerobot, which builds LeRobot's environment")


def features(extra, kind, shape):
    from lerobot.configs.types import FeatureType, PolicyFeature

    return {
        "input_features": {
            "observation.state": PolicyFeature(FeatureType.STATE, (2,)),
            extra: PolicyFeature(FeatureType[kind], shape),
        },
        "output_features": {"action": PolicyFeature(FeatureType.ACTION, (2,))},
        "device": "cpu",
    }


@pytest.fixture(scope="session")
def statistics():
    return {key: {name: torch.tensor(x) for name, x in STATISTICS.items()} for key in ("action", "observation.state")}


@pytest.fixture
def diffusion(statistics):
    """Builds a DiffusionPolicy with its processors."""
    from lerobot.configs.types import NormalizationMode
    from lerobot.policies.diffusion.modeling_diffusion import DiffusionConfig, DiffusionPolicy
    from lerobot.policies.factory import make_pre_post_processors

    def build(mode="MIN_MAX", stats=statistics, **settings):
        torch.manual_seed(0)
        config = DiffusionConfig(
            **features("observation.environment_state", "ENV", (3,)),
            normalization_mapping=dict.fromkeys(["STATE", "ACTION"], NormalizationMode[mode]),
            **{"horizon": 8, "n_action_steps": 4, "down_dims": (8, 16), "num_inference_steps": 4} | settings,
        )
        return DiffusionPolicy(config).eval(), *make_pre_post_processors(config, dataset_stats=stats)

    return build


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A folder with a tiny SmolVLM's configuration and tokenizer."""
    return write_backbone(tmp_path_factory.mktemp("backbone"))


def tiny_pi(module, name, config):
    """pi0's sizes are fixed in its code, so they are reduced on their way to the backbone."""
    backbone, expert = module.PaliGemmaForConditionalGenerationWithPiGemma, module.PiGemmaForCausalLM

    def small_backbone(config):
        vision = config.vision_config
        vision.num_hidden_layers, vision.hidden_size, vision.intermediate_size = 1, 32, 32
        vision.num_attention_heads, vision.projection_dim, config.text_config.vocab_size = 2, 32, 16
        return backbone(config=config)

    def small_expert(config):
        config.vocab_size = 16
        return expert(config=config)

    with mock.patch.multiple(
        module,
        get_gemma_config=lambda _: module.GemmaConfig(32, 1, 32, 8, 1, 4),
        PaliGemmaForConditionalGenerationWithPiGemma=small_backbone,
        PiGemmaForCausalLM=small_expert,
    ):
        return getattr(module, f"{name.upper()}Policy")(config)


@pytest.fixture
def flow(statistics, backbone):
    """Builds pi0, pi05 or smolvla with its processors."""
    from lerobot.policies.factory import make_policy_config, make_pre_post_processors

    def build(name, statistics=statistics, **settings):
        torch.manual_seed(0)
        module = importlib.import_module(f"lerobot.policies.{name}.modeling_{name}")
        settings |= features("observation.images.top", "VISUAL", (3, 28, 28)) | {"chunk_size": 8, "n_action_steps": 4}
        if name == "smolvla":
            sizes = {"resize_imgs_with_padding": (32, 32), "num_steps": 4, "num_vlm_layers": 2}
            config = make_policy_config(name, vlm_model_name=backbone, **sizes, **settings)
            return module.SmolVLAPolicy(config).eval(), *make_pre_post_processors(config, dataset_stats=statistics)
        import transformers

        config = make_policy_config(name, image_resolution=(28, 28), num_inference_steps=4, **settings)
        tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
        with mock.patch.object(transformers.AutoTokenizer, "from_pretrained", return_value=tokenizer):
            return tiny_pi(module, name, config).eval(), *make_pre_post_processors(config, dataset_stats=statistics)

    return build
