"""A tiny SmolVLM."""


def write_backbone(folder):
    """Its configuration and tokenizer."""
    import tokenizers
    import transformers

    words = ["<pad>", "<unk>", "<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>", "<video>"]
    model = tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>")
    special = {"image_token": words[2], "fake_image_token": words[3], "global_image_token": words[4]}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(model), pad_token="<pad>", extra_special_tokens=special
    )
    images, videos = transformers.SmolVLMImageProcessor(), transformers.SmolVLMVideoProcessor()
    transformers.SmolVLMProcessor(images, tokenizer, videos).save_pretrained(folder)
    size = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = size | {"model_type": "llama", "vocab_size": 16, "num_key_value_heads": 1, "head_dim": 16, "pad_token_id": 0}
    vision = size | {"image_size": 32, "patch_size": 8}
    transformers.SmolVLMConfig(text_config=text, vision_config=vision, pad_token_id=0).save_pretrained(folder)
    return str(folder)
