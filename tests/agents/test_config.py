"""Where settings come from, and where keys may go."""

import codecs
from pathlib import Path

import pytest

from bfclkit import Endpoint, InputError
from bfclkit.agents.endpoint.config import Config
from bfclkit.agents.endpoint.resolution import resolve_endpoint
from bfclkit.testing import GroundTruth, Raw, call_message
from tests.support import all_files, cli, cli_process, dead_url, on, run

KEY = "sk-test/0123456789+abcdef"
A, B, C = (f"http://127.0.0.1:{port}/v1" for port in (1001, 1002, 1003))


def resolved(monkeypatch, toml="", dotenv="", env=(), **given):
    Path("config.toml").write_text(f"[model]\n{toml}")
    Path(".env").write_text(dotenv)
    for name, value in dict(env).items():
        monkeypatch.setenv(name, value)
    return resolve_endpoint(Endpoint(**given), Config(Path())).endpoint


def test_a_flag_beats_the_file_and_the_file_beats_the_variables(monkeypatch):
    env = {"OPENAI_BASE_URL": C, "LLM_MODEL_ID": "env"}
    toml = f'base_url = "{B}"\nmodel = "file"'
    found = [
        resolved(monkeypatch, toml, env=env, model="flag", base_url=A),
        resolved(monkeypatch, toml, env=env),
        resolved(monkeypatch, dotenv=f"OPENAI_BASE_URL={A}", env=env),
    ]
    assert [(e.model, e.base_url) for e in found] == [("flag", A), ("file", B), ("env", C)]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"env": {"OPENAI_API_KEY": "k"}}, "k"),
        ({"env": {"OPENAI_API_KEY": "k"}, "base_url": A}, "k"),
        ({"env": {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": A}}, "k"),
        ({"env": {"LLM_API_KEY": "k", "LLM_BASE_URL": A, "OPENAI_API_KEY": "other"}}, "k"),
        ({"dotenv": f"LLM_API_KEY=k\nLLM_BASE_URL={A}", "env": {"OPENAI_API_KEY": "other"}}, "k"),
        ({"dotenv": f"OPENAI_API_KEY=k\nOPENAI_BASE_URL={A}"}, "k"),
        ({"dotenv": "OPENAI_API_KEY=k", "env": {"OPENAI_BASE_URL": A}}, "k"),
        ({"dotenv": f"OPENAI_API_KEY=k\nOPENAI_BASE_URL={A}", "env": {"OPENAI_API_KEY": "o"}}, "k"),
        (
            {
                "dotenv": f"OPENAI_API_KEY=${{OPENAI_API_KEY}}\nOPENAI_BASE_URL={A}",
                "env": {"OPENAI_API_KEY": "k"},
            },
            "k",
        ),
        (
            {
                "dotenv": f"OPENAI_API_KEY=k\nOPENAI_BASE_URL={A}",
                "env": {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": A},
            },
            "k",
        ),
        ({"toml": f'base_url = "{A}"\napi_key = "k"'}, "k"),
        ({"toml": f'base_url = "{A}"\napi_key = "k"', "base_url": A + "/"}, "k"),
        ({"toml": f'base_url = "{A}"\napi_key = "${{MINE}}"', "dotenv": "MINE=k"}, "k"),
        ({"toml": 'provider = "deepseek"\napi_key = "${MINE}"', "env": {"MINE": "k"}}, "k"),
        ({"toml": f'base_url = "{A}"\napi_key = "k"', "base_url": B}, None),
        ({"toml": f'base_url = "{A}"\napi_key = "${{UNSET}}"', "base_url": B}, None),
        ({"toml": f'base_url = "{A}"\napi_key = "k"', "base_url": [A, B]}, None),
        ({"toml": f'base_url = "{A}"', "env": {"OPENAI_API_KEY": "k"}}, None),
        ({"toml": f'base_url = "{A}"', "dotenv": "OPENAI_API_KEY=k"}, None),
        ({"toml": 'provider = "deepseek"', "env": {"OPENAI_API_KEY": "k"}}, None),
        ({"dotenv": f"OPENAI_BASE_URL={A}", "env": {"OPENAI_API_KEY": "k"}}, None),
        ({"env": {"OPENAI_API_KEY": "k", "LLM_BASE_URL": A}}, None),
        ({"env": {"LLM_API_KEY": "k", "LLM_BASE_URL": A}, "base_url": B}, None),
        ({"env": {"LLM_API_KEY": "k"}}, None),
    ],
    ids=str,
)
def test_a_key_goes_only_where_it_was_meant_to(monkeypatch, settings, key):
    assert resolved(monkeypatch, model="m", **settings).api_key == key


def test_a_stored_runs_address_gets_no_key_from_the_environment(serve, monkeypatch):
    server = serve(GroundTruth())
    run(server)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert cli("run", "--resume", "scripted", "--samples", 6, "--no-official").status == 0
    assert "Authorization" not in server.headers[5]


@pytest.mark.parametrize("mark", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(serve, mark):
    server = serve(GroundTruth())
    toml = f'[Model]\r\n# 配置\r\nBase_URL = "{server.url}"\r\n\r\nmodel = "模型"\r\n'
    Path("config.toml").write_bytes(f'{toml}api_key = "${{MINE}}"\r\n'.encode(mark))
    Path(".env").write_bytes(f"MINE = {KEY} \r\n\r\n# 密钥\r\n".encode(mark))
    assert cli("run", "--samples", 1, "--no-official").status == 0
    assert server.requests[0]["model"] == "模型"
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.toml", "[model]\nmodel = “x”".encode(), "line 2"),
        ("config.toml", "[model]\n# 模型".encode("gbk"), "line 2: not UTF-8"),
        ("config.toml", b'[model]\nbase_ur = "x"', "Did you mean 'base_url'?"),
        ("config.toml", b'[modle]\nmodel = "x"', "Did you mean 'model'?"),
        ("config.toml", b'model = "x"', "under a line that reads [model]"),
        ("config.toml", b'[model]\ntimeout = "soon"', "[model] timeout"),
        (
            "config.toml",
            b'[model]\nmodel = "x"\napi_key = "${UNSET}"',
            "${UNSET}, which is not set",
        ),
        ("config.toml", b'[model]\nbase_url = "localhost:8000"', "is not a base URL"),
        ("config.toml", b'[model]\nprovider = "deepseak"', "Did you mean 'deepseek'?"),
        (".env", b"A=1\n\nOPENAI_BASE_URL: x", ".env, line 3"),
        (".env", codecs.BOM_UTF8 + b"LLM_MODEL_ID=${UNSET}", "${UNSET}, which is not set"),
    ],
)
@pytest.mark.parametrize("command", ["run", "doctor"])
def test_a_bad_setting_is_named_and_nothing_runs_in_its_place(command, name, content, message):
    Path(name).write_bytes(content)
    outcome = cli(command)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert not Path("result").exists()


@pytest.mark.parametrize("flags", [["--model-name", "gpt-4o"], ["--model", "gpt-4o"]])
def test_the_local_model_never_runs_under_another_name(flags):
    assert cli("run", *flags).status == 2
    assert not Path("result").exists()


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_keys_that_a_server_echoes_are_neither_written_nor_printed(serve, monkeypatch, status):
    secrets = [KEY, "header-secret-0123456789", "query-secret-0123456789"]
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def script(request):
        echo = f"{server.headers[-1]} {server.paths[-1]}"
        if len(server.requests) == 1 or status == 200:
            return call_message(("f", {"echo": echo})) | {"content": echo}
        return Raw(status, {"error": {"message": echo}})

    server = serve(script)
    flags = ["--base-url", f"{server.url}?key={secrets[2]}", "--header", f"api-key: {secrets[1]}"]
    flags += ["--max-retries", 0, "--concurrency", 1]
    outcome = cli("run", "--model", "m", *flags, "--no-official", "--json")
    seen = outcome.out + outcome.err + cli("doctor", "--model", "m", *flags[:4]).out
    seen += "".join(content.decode() for content in all_files().values())
    assert all(secret in f"{server.headers[0]}{server.paths[0]}" for secret in secrets)
    assert "[redacted]" in seen
    assert not [secret for secret in secrets if secret in seen]


def test_a_key_in_an_agents_exception_or_an_endpoints_repr_is_hidden(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)

    def agent(prompt):
        raise RuntimeError(f"bad key {KEY}")

    assert KEY not in str(dict(run(agent))) + str(all_files())
    assert KEY not in repr(Endpoint("m", f"http://u:{KEY[:7]}@host/v1", KEY, headers={"a": KEY}))
    with pytest.raises(InputError) as raised:
        Endpoint("m", api_key=f"{KEY} ")
    assert KEY not in str(raised.value)


def test_everything_works_under_a_locale_that_is_not_utf8(serve):
    server = serve(lambda request: "我不知道 🙂")
    Path("config.toml").write_text(
        f'[model]\nbase_url = "{server.url}"\nmodel = "通义千问"', encoding="utf-8"
    )
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = ["--category", "live_simple,multi_turn_base", "--no-official"]
    for arguments in (
        ["run", *flags],
        ["score", "result"],
        ["doctor"],
        ["run", *flags, "--resume"],
    ):
        outcome = cli_process(*arguments, env=ascii_only)
        assert outcome.status == 0, outcome.err
    [report] = Path("evaluation_reports").glob("*.md")
    assert "我不知道 🙂" in report.read_text(encoding="utf-8")


def test_doctor_names_each_origin_and_what_the_endpoint_can_do(serve, monkeypatch):
    def script(request):
        cities = [c for c in ("Paris", "Tokyo") if c in request["messages"][0]["content"]]
        return call_message(*(("get_weather", {"city": city}) for city in cities))

    server = serve(script)
    Path("config.toml").write_text('[model]\nmodel = "scripted"')
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    outcome = cli("doctor", "--timeout", 30)
    lines = {line[6:21].strip(): line for line in outcome.out.splitlines()}
    assert outcome.status == 0
    assert f"[model] model in {Path.cwd() / 'config.toml'}" in lines["model"]
    assert "OPENAI_BASE_URL in the environment" in lines["base_url"]
    assert "given directly" in lines["timeout"]
    topics = ("models", "key and model", "tool calls", "parallel calls", "context length")
    assert [lines[topic][:4] for topic in topics] == ["ok  "] * 5


def test_doctor_finds_a_dead_server_a_wrong_parser_and_a_cut_context(serve):
    dead = cli("doctor", "--model", "m", "--base-url", dead_url())
    assert (dead.status, "Cannot reach" in dead.out) == (2, True)
    message = {"content": '{"name": "get_weather", "arguments": {"city": "Paris"}}'}
    cut = Raw(200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 2048}})
    outcome = cli("doctor", *on(serve(lambda request: cut))[:4])
    assert outcome.status == 2
    assert "parser looks wrong" in outcome.out
    assert "OLLAMA_CONTEXT_LENGTH" in outcome.out


@pytest.mark.parametrize(
    ("secret", "where"),
    [
        ("0123456789abcdef", ".env"),
        ("0123456789abcdef", "config.toml"),
        ("sk-held-by-the-agent-alone", None),
        ("http://bob:password@proxy", None),
    ],
)
def test_an_agents_exception_shows_no_key_wherever_it_came_from(secret, where):
    if where:
        Path(where).write_text(
            f'[model]\napi_key = "{secret}"' if "toml" in where else f"A_KEY={secret}"
        )

    def agent(prompt):
        raise RuntimeError(f"refused: {secret}")

    assert secret not in str(dict(run(agent))) + str(all_files("result"))


def test_a_login_in_the_url_and_a_key_in_the_body_or_a_flag_stay_hidden(serve):
    server = serve(
        lambda request: Raw(400, {"error": f"{server.headers[-1]} {request.get('api_key')}"})
    )
    url = server.url.replace("//", "//user:hunter22@")
    outcome = cli("run", "--model", "m", "--base-url", url, "--extra-body", '{"api_key": "short9"}')
    seen = outcome.out + outcome.err + str(all_files())
    assert not [
        s for s in ("hunter22", server.headers[0]["Authorization"][6:], "short9") if s in seen
    ]
    refused = cli("run", "--api-key", KEY)
    assert (refused.status, KEY in refused.err, "--api-key-env" in refused.err) == (2, False, True)


def test_a_key_in_the_files_extra_body_goes_only_to_the_files_url(monkeypatch):
    toml = f'base_url = "{A}"\nextra_body = {{api_key = "k", top_p = 1}}'
    assert resolved(monkeypatch, toml, base_url=B).extra_body == {"top_p": 1}
    assert resolved(monkeypatch, toml).extra_body == {"api_key": "k", "top_p": 1}


def test_a_password_that_was_not_sent_is_not_masked_in_answers(serve, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "securePass123")
    [entry] = run(serve(lambda request: "securePass123"), samples=1)["detailed_results"]
    assert entry["response"] == "securePass123"


@pytest.mark.parametrize(
    "settings",
    [
        {"dotenv": "BASE_URL=https://api.deepseek.com"},
        {"dotenv": "DEEPSEEK_BASE_URL=https://gateway.example/v1"},
        {"toml": '[llm]\nurl = "https://api.deepseek.com"'},
        {"toml": '[llm]\nprovider = "deepseek"'},
        {"env": {"OPENAI_URL": "https://gateway.example"}},
        {"env": {"BASE_URL": "https://gateway.example/v1"}},
        {"env": {"OPENAI_API_BASE": "gateway.example/v1"}},
    ],
)
def test_another_vendors_key_does_not_fall_through_to_openai(monkeypatch, settings):
    with pytest.raises(InputError, match="would send the key to OpenAI"):
        resolved(monkeypatch, model="deepseek-chat", **settings)


def test_a_key_in_a_path_or_written_as_a_number_stays_hidden():
    url = f"{dead_url()}/sk-abcdefgh12345678abcdefgh"
    body = '{"auth": 8812345678, "pwd": "hunter22"}'
    outcome = cli("run", "--model", "m", "--base-url", url, "--extra-body", body, "--no-official")
    seen = outcome.out + outcome.err + str(all_files())
    assert all_files() and not [s for s in ("abcdefgh1", "8812345678", "hunter22") if s in seen]
