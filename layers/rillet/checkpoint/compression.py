"""zlib with a preset dictionary of the strings that checkpoints and messages repeat."""

import zlib

# Part of the stored format: any change makes stored threads unreadable.
_ZLIB_DICTIONARY = (
    b"\xb2completion_tokens_details\xbaaccepted_prediction_tokens\xbarejected_prediction_tokens"
    b"\xb5prompt_tokens_details\xaccached_tokens\xb0reasoning_tokens\xacaudio_tokens"
    b"\xabtoken_usage\xb1completion_tokens\xadprompt_tokens\xb2system_fingerprint"
    b"\xacservice_tier\xa7default\xa8logprobs\xa7refusal\xa9chatcmpl-\xb1reasoning_content"
    b"\xb3input_token_details\xaacache_read\xb4output_token_details\xa9reasoning\xa5audio"
    b"\xad__interrupt__\xa9Interrupt\xaa__resume__\xa9__error__\xad__no_writes__"
    b"\xaflanggraph.types\xa4Send\xa5tools~__pregel_push, 0000000000, 0000000000"
    b"\xbdlangchain_core.messages.human\xacHumanMessage\xa4type\xa5human"
    b"\xbclangchain_core.messages.tool\xabToolMessage\xa4type\xa4tool"
    b"\xactool_call_id\xa8artifact\xc0\xa6status\xa7success"
    b"\xadfinish_reason\xa4stop\xaamodel_name\xaemodel_provider\xa6openai"
    b"\xbalangchain_core.messages.ai\xa9AIMessage\xa7content"
    b"\xb1additional_kwargs\x80\xb1response_metadata\x80\xa4type\xa2ai\xa4name\xc0\xa2idlc_run--"
    b"\xaatool_calls\x90\xa4args\xa4type\xa9tool_call\xb2invalid_tool_calls\x90"
    b"\xaeusage_metadata\xacinput_tokens\xadoutput_tokens\xactotal_tokens\xb3model_validate_json"
    b"~__pregel_pull, __start__~__pregel_pull, model\xae__pregel_tasks\xa4null\xc4\x00"
    b"\xa1v\x04\xa2ts+00:00\xadversions_seen\xa9__input__\x80\xa9__start__\x81\xa9__start__"
    b"\xa5model\x81\xafbranch:to:model\xa5tools\x80\xb0updated_channels\xa8messages"
    b"\xa6source\xa5input\xa6source\xa4loop\xa4step\xa7parents\x80\xa6run_id\xa7msgpack"
)
_FAST_LEVEL_BYTES = 256 * 1024


def compress(data: bytes) -> bytes:
    compressor = zlib.compressobj(1 if len(data) > _FAST_LEVEL_BYTES else 6, zdict=_ZLIB_DICTIONARY)
    return compressor.compress(data) + compressor.flush()


def decompress(data: bytes) -> bytes:
    decompressor = zlib.decompressobj(zdict=_ZLIB_DICTIONARY)
    result = decompressor.decompress(data)
    if not decompressor.eof:
        raise zlib.error("the compressed data is truncated")
    return result
