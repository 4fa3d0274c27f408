"""Generated text with Unicode, mojibake, contractions and symbols."""

from hypothesis import strategies as st

_WORDS = """a an A An the The dog dogs cat apple ball box one ones was felt is very so really too
Very quickly slowly hardly shiny huge sparkly colour Colour four mum Mum grey honest unicorn used
Zork Molly Tom Lily McZork O'Zork ZORK zORK Wow Mr I I'm it's dog's dogs' Zork's Zork' can't
Can't won't Won't WON'T shan't don't DON'T o'clock x-ray well-known Zork-dog café naïve Éa
3 12345 1,000 3.14159 2nd 1990s 12345th ٣ ² unk UNK name NAME <UNK_1> <NAME_2>'s <|endoftext|>
Finally and not more enough saw ran he He she day outside twenty"""
_MARKS = [
    *[" "] * 12,
    *".,!?:;\"'()-*_<>&=#`´/$£€…—–“”‘’†\n\t\r\x00\x1c\x85\xa0\u2028\u0301😀",
    *[", ", ". ", ' "', '" ', " \n", "\n\n\n", "  ", "â€œ", "â€", "â€™", "Ã©", "&amp;", "\x1b[0m"],
]

words = st.sampled_from(_WORDS.split())
texts = st.lists(
    st.one_of(
        words.map("{} ".format),
        words.map(" {}".format),
        words,
        st.sampled_from(_MARKS),
        st.sampled_from(_MARKS) | st.text(max_size=2),
    ),
    max_size=30,
).map("".join)
