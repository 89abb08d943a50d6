from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.protocol.history import Response, ToolCall

KEY, TOKEN = "sk-dummy-0123456789", "orc_" + "Zq7_-" * 8 + "Zq7"
MASKS = InstallationMasks([KEY])


@given(st.lists(st.sampled_from([KEY, TOKEN, " ", "sk-", "orc_ ", "\n"]), max_size=6).map("".join))
def test_wherever_a_stream_is_cut_no_more_than_a_secrets_first_letters_show(text):
    for end in range(len(text) + 1):
        shown = MASKS.mask_streaming(text[:end])
        assert "sk-d" not in shown
        assert "Z" not in shown + MASKS.mask_truncated_end(text[:end])


def test_every_text_of_a_report_is_masked_and_signed_reasoning_is_kept_whole_or_not_at_all():
    said = Response(text=f"a {KEY}", calls=[ToolCall(id="1", name="shell", arguments=TOKEN)], native={"signed": KEY})
    masked = MASKS.model(said)
    assert (masked.text, masked.calls[0].arguments, masked.native) == ("a [redacted]", "[redacted]", None)
    natives = [MASKS.model(Response(native={"signed": [text]})).native for text in (TOKEN, "hmm")]
    assert natives == [None, {"signed": ["hmm"]}]
