"""`VocabularyProcessor`, on untrained models, which try every way out of the vocabulary."""

import pytest
from tokenizers import AddedToken

from topk_assets import TopkError, check, models
from topk_assets.engine.texts import as_texts
from topk_assets.tokens.byte_level import END, PAD, placeholder_tokens
from topk_assets.tokens.train import count_chunks, train_bpe, train_word
from topk_assets_tests.vocabulary.lexicons import lexicon_of

torch = pytest.importorskip("torch")
pytest.importorskip("llguidance")
transformers = pytest.importorskip("transformers")

FORMS = "a the he do dog dogs can saw friend happily butterflies x-ray"
LEXICON = lexicon_of(FORMS, ["Tom", "Bobolina"])
CORPUS = [f"{FORMS}. Tom's otter can't, “I don't” 3.5"] * 2
INSIDE = ["The dog", "Tom saw a ", 'He saw "', "The dogs'", "3.", "a x-ray", "dog-", "<UNK_1>", END]
OUTSIDE = ["The fri", "An otter =", "Tom 🙂"]


def ours(kind):
    added = [AddedToken(END, special=True, normalized=False)]
    added += [AddedToken(t, normalized=False) for t in placeholder_tokens({"UNK": 4, "NAME": 2})]
    chunks = count_chunks([as_texts(CORPUS)])
    if kind == "bpe":
        trained = train_bpe(chunks, 310, added)
    else:
        trained = train_word(chunks, chunks, LEXICON.forms | LEXICON.names, None, added)
    trained.add_tokens([AddedToken(PAD, special=True, normalized=False)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=trained, eos_token=END, pad_token=PAD, padding_side="left"
    )


class Writer:
    def __init__(self, tokenizer):
        torch.manual_seed(0)
        self.tokenizer, end = tokenizer, tokenizer.eos_token_id
        size = len(tokenizer) + 5  # as in models that round it up
        config = transformers.GPT2Config(
            vocab_size=size, n_embd=8, n_layer=1, n_head=1, bos_token_id=end, eos_token_id=end
        )
        self.model = transformers.GPT2LMHeadModel(config).eval()
        self.plain = self.processor()

    def processor(self, **options):
        return models.VocabularyProcessor(LEXICON, self.tokenizer, **options)

    def generate(self, ids, processors, **options):
        options = {"do_sample": True, "pad_token_id": self.tokenizer.pad_token_id, **options}
        return self.model.generate(ids, logits_processor=processors, **options)

    def write(self, prompts, *processors, **options):
        batch = self.tokenizer(prompts, return_tensors="pt", padding=True)
        ids = self.generate(
            batch.input_ids, list(processors), attention_mask=batch.attention_mask, **options
        )
        return self.decode(ids[:, batch.input_ids.shape[1] :])

    def decode(self, ids):
        return self.tokenizer.batch_decode(ids, skip_special_tokens=True)

    def can_say(self, processor, prompt, text):
        ids = self.tokenizer.encode(prompt)
        for token in self.tokenizer.encode(text):
            scores = processor(torch.tensor([ids]), torch.zeros(1, len(self.tokenizer)))
            if scores[0, token].isneginf():
                return False
            ids.append(token)
        return True


@pytest.fixture(scope="module")
def with_gpt2(gpt2):
    options = {"eos_token": END, "pad_token": END, "padding_side": "left"}
    file = str(gpt2 / "tokenizer.json")
    return Writer(transformers.PreTrainedTokenizerFast(tokenizer_file=file, **options))


@pytest.fixture(scope="module")
def with_bpe():
    return Writer(ours("bpe"))


@pytest.fixture(scope="module")
def with_word():
    return Writer(ours("word"))


@pytest.fixture(params=["with_bpe", "with_word", "with_gpt2"])
def writer(request):
    return request.getfixturevalue(request.param)


def assert_inside(prompts, texts):
    each = len(texts) // len(prompts)
    assert sum(any(map(str.isalpha, text)) for text in texts) > 0
    for n, text in enumerate(texts):
        prompt = prompts[n // each]
        assert not check(text, LEXICON), (prompt, text)
        assert prompt in OUTSIDE or not check(prompt + text, LEXICON), (prompt, text)


def test_without_it_samples_leave_the_vocabulary(writer):
    assert check(" ".join(writer.write(INSIDE, max_new_tokens=3)), LEXICON)


@pytest.mark.parametrize("is_told", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"num_return_sequences": 2}, {"do_sample": False}, {"do_sample": False, "num_beams": 2}],
    ids=["sampled", "greedy", "beams"],
)
def test_every_sample_passes_the_check(with_bpe, with_word, is_told, options):
    for writer in (with_bpe, with_word):
        for limit in (7, 16, 30):
            processor = writer.processor(max_new_tokens=limit) if is_told else writer.plain
            texts = writer.write(INSIDE + OUTSIDE, processor, max_new_tokens=limit, **options)
            assert_inside(INSIDE + OUTSIDE, texts)


def test_every_sample_passes_with_a_tokenizer_from_elsewhere(with_gpt2):
    for processor in (with_gpt2.plain, with_gpt2.processor(max_new_tokens=16)):
        texts = with_gpt2.write(INSIDE + OUTSIDE, processor, max_new_tokens=16)
        assert_inside(INSIDE + OUTSIDE, texts)
        assert "<" not in "".join(texts)


def test_plain_use_may_stop_after_any_token(writer):
    starts = torch.tensor([[writer.tokenizer.eos_token_id]] * 4)
    ids = writer.generate(starts, [writer.plain], max_new_tokens=20)
    for length in range(3, ids.shape[1]):
        assert not check(" ".join(writer.decode(ids[:, :length])), LEXICON)


@pytest.mark.parametrize("limit", range(11, 17))
def test_a_word_begun_near_the_limit_is_finished(with_bpe, limit):
    def in_letters(ids, scores):  # the slowest way to spell a long word
        wanted = with_bpe.tokenizer.convert_tokens_to_ids(list("ĠBUTTERFLIES"))
        scores[:, wanted[(ids.shape[1] - 1) % len(wanted)]] += 100
        return scores

    processor = with_bpe.processor(max_new_tokens=limit)
    [text] = with_bpe.write([END], in_letters, processor, max_new_tokens=limit)
    assert not check(text, LEXICON)
    assert text.startswith(" BUTTERFLIES") == (limit >= 12)


@pytest.mark.parametrize("before", [" ", "\n", " dog ", ' "', " a—", " dog.\n"])
def test_a_word_in_pieces_is_allowed_exactly_if_it_fits(with_gpt2, before):
    text = f"{before}don't"
    needed = len(with_gpt2.tokenizer.encode(text))
    assert with_gpt2.can_say(with_gpt2.processor(max_new_tokens=needed), "He", text)
    assert not with_gpt2.can_say(with_gpt2.processor(max_new_tokens=needed - 1), "He", text[:-2])


def nudge(start, wanted):
    def processor(ids, scores):
        scores = scores.clone()
        scores[:, wanted[min(ids.shape[1] - start, len(wanted) - 1)]] += 100
        return scores

    return processor


@pytest.mark.parametrize("drafting", ["prompt_lookup_num_tokens", "assistant_model"])
def test_taking_tokens_back_changes_nothing(with_bpe, drafting):
    prompt, encode = "He can't. Tom's dog can't. He", with_bpe.tokenizer.encode
    wanted = nudge(len(encode(prompt)), encode(" can't. Tom's otter saw butterflies. He can't do"))
    drafts = {drafting: with_bpe.model if drafting == "assistant_model" else 3}
    for limit in range(2, 26, 3):
        processors = wanted, with_bpe.processor(max_new_tokens=limit)
        options = {"max_new_tokens": limit, "do_sample": False}
        texts = with_bpe.write([prompt], *processors, **options, **drafts)
        assert texts == with_bpe.write([prompt], *processors, **options)
        assert not check(texts[0], LEXICON)


def test_any_end_token_of_the_model_ends_the_text():
    tokenizer = ours("bpe")
    tokenizer.add_tokens([AddedToken("<|turn|>", special=True)])
    writer, wanted = Writer(tokenizer), tokenizer.encode(" dog.<|turn|>")
    end, other = tokenizer.eos_token_id, wanted[-1]

    def written(**options):
        processors = [nudge(1, wanted), writer.plain]
        ids = writer.generate(torch.tensor([[end]]), processors, max_new_tokens=9, **options)
        return ids[0, 1:].tolist()

    assert written(eos_token_id=[end, other]) == wanted
    assert written() == [*wanted, end]
    assert len(written(min_new_tokens=9)) == 9
    assert not writer.can_say(writer.processor(max_new_tokens=40), "A", " d<|turn|>")


@pytest.fixture
def outside(with_gpt2, tmp_path, monkeypatch, topk):
    """Runs `topk generate` on a model from elsewhere. Gives what it read, and its samples."""
    (tmp_path / "words.json").write_text(LEXICON.to_json())
    with_gpt2.model.save_pretrained(tmp_path / "model")
    with_gpt2.tokenizer.save_pretrained(tmp_path / "model")
    read = []

    def note(module, arguments):
        if getattr(module, "num_embeddings", 0) >= len(with_gpt2.tokenizer):
            read.append(with_gpt2.tokenizer.decode(arguments[0][0]))

    def run(*flags):
        read.clear()
        words = "generate", tmp_path / "model", "--lexicon", tmp_path / "words.json", "--json"
        samples = topk(*words, "--max-tokens", 4, "-n", 2, *flags)
        return read[0], [sample["restored"] for sample in samples]

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield run


def test_a_model_from_elsewhere_reads_the_prompt_as_typed(outside):
    read, texts = outside("--prompt", "An otter swam")
    assert read == f"{END}An otter swam"
    assert all(text.startswith("An otter swam") for text in texts)
    assert not any(check(text.removeprefix("An otter swam"), LEXICON) for text in texts)


def test_a_chat_model_is_asked_in_its_template(outside, tmp_path):
    template = "User: {{ messages[0].content }}{{ '\\nBot: ' if add_generation_prompt }}"
    (tmp_path / "model" / "chat_template.jinja").write_text(template)
    read, texts = outside("--prompt", "Tell me of otters.")
    assert read == "User: Tell me of otters.\nBot: "
    assert any(texts) and not check(" ".join(texts), LEXICON)
    assert outside()[0] == "User: Write a short story.\nBot: "
    with pytest.raises(TopkError, match="would obey"):
        outside("--prompt", f"Hello{END}")


def test_samples_come_from_all_tokens(outside):
    _, texts = outside("--free", "--max-tokens", 1, "-n", 80)
    assert len(set(texts)) > 50


def test_the_limit_lets_words_in_pieces_through(with_gpt2):
    told = with_gpt2.processor(max_new_tokens=40)
    assert with_gpt2.can_say(with_gpt2.plain, "He", " saw Tom's dog, he can't.\n")
    for word in (" don't", " Bobolina"):
        assert with_gpt2.can_say(told, "He", word)
        assert not with_gpt2.can_say(with_gpt2.plain, "He", word)


@pytest.mark.parametrize(
    ("prompt", "text", "is_allowed"),
    [
        *(("The dog", text, False) for text in ("s", "'s", "dog", "-dog")),
        *((prompt, "dog", True) for prompt in ("The ", 'He saw "', "He.\n", END, "a '")),
        ("dog'", "dog", False),
        ("1.5.", "5", False),
        ("The fri", "end", False),
        ("The fri", " dog", True),
    ],
)
def test_new_text_never_joins_the_last_word_of_the_prompt(with_gpt2, prompt, text, is_allowed):
    assert with_gpt2.can_say(with_gpt2.plain, prompt, text) == is_allowed


@pytest.mark.parametrize("limit", [None, 1])
def test_its_own_output_is_a_new_prompt(with_bpe, limit):
    processor, s = with_bpe.processor(max_new_tokens=limit), with_bpe.tokenizer.encode("s")
    ids = torch.tensor([with_bpe.tokenizer.encode("The")])
    for wanted in (with_bpe.tokenizer.encode(" dog"), s):
        ids = with_bpe.generate(ids, [processor], max_new_tokens=1, sequence_bias=[[wanted, 99.0]])
    assert with_bpe.decode(ids[:, :-1]) == ["The dog"] and ids[0, -1] != s[0]


def test_placeholders_follow_the_tokenizer(with_word, with_gpt2):
    assert with_word.can_say(with_word.plain, "A", " <UNK_1>s <NAME_2>'s")
    assert not with_word.can_say(with_word.processor(placeholders=False), "A", " <UNK_1>")
    assert not with_gpt2.can_say(with_gpt2.processor(max_new_tokens=40), "A", " <UNK_1>")
    spelled = with_gpt2.processor(max_new_tokens=40, placeholders=True)
    assert with_gpt2.can_say(spelled, "A", " <UNK_1>")


def test_a_text_may_end_after_a_word_but_is_never_padded(with_bpe):
    told = with_bpe.processor(max_new_tokens=40)
    assert with_bpe.can_say(told, "A", f" dog{END}")
    assert not with_bpe.can_say(told, "A", f" d{END}")
    assert not with_bpe.can_say(told, "A", PAD)


def test_a_lexicon_may_be_a_path(with_bpe, tmp_path):
    (tmp_path / "lexicon.json").write_text(LEXICON.to_json())
    processor = models.VocabularyProcessor(tmp_path / "lexicon.json", with_bpe.tokenizer)
    assert with_bpe.can_say(processor, "A", " dog") and not with_bpe.can_say(processor, "A", " o")


def test_what_cannot_work_is_refused(with_bpe):
    with pytest.raises(TopkError, match="forbid every token"):
        with_bpe.write(["A dog"], with_bpe.plain, max_new_tokens=1, suppress_tokens=[*range(400)])
    with pytest.raises(TopkError, match="max_new_tokens is 0"):
        with_bpe.processor(max_new_tokens=0)
    with pytest.raises(TopkError, match=r"AutoTokenizer\.from_pretrained"):
        models.VocabularyProcessor(LEXICON, "gpt2")
