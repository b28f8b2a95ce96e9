"""The client over HTTP, against what is not the service: proxies, other servers and broken ones."""

import asyncio
import base64
import contextlib
import email.utils
import json
import random
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback

import pytest
from client_support import package_env
from harness import DEADLINE_SECONDS, wait_until
from http_peers import Peer, make_certificate, response
from lockgate import AsyncClient, AuthenticationError, Client, InvalidRequest, NotAdmitted, ServiceUnavailable
from lockgate._turns import Turn, TurnQueue

TOKEN = "s3cret-t0ken"
IMPATIENT = {"connect_timeout": 0.2, "silence_timeout": 0.3, "retry_timeout": 0}
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
# Reserved for tests, so it is nobody's. Only a proxy of the test's own is ever asked for it.
REMOTE = "lockgate.invalid"


def ok(request):
    return response("200 OK", request.result(text="1"))


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(message):
    return f"event: {message['type']}\ndata: {json.dumps(message, ensure_ascii=False)}\n\n".encode()


def at_first(*answers, then=ok):
    """A script that gives these answers to the first runs."""
    left = list(answers)
    return lambda request: left.pop(0) if left and request.fields["op"] == "run" else then(request)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **options: resolve({"127.0.0.1": host}[host], *rest, **options),
    )
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def peer():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Peer(*arguments, **options))


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return {
        "local": make_certificate(folder, "local"),
        "remote": make_certificate(folder, "remote", f"DNS:{REMOTE}"),
    }


def all_that_shows(error):
    return "".join(traceback.format_exception(type(error), error, None)) + repr(error)


@pytest.mark.parametrize(
    ("endpoint", "options", "words"),
    [
        (f"http://:{TOKEN}@{REMOTE}", {}, "unencrypted"),
        (f"http://localhost.{REMOTE}", {"token": TOKEN}, "unencrypted"),
        (f"http://127.0.0.1@{REMOTE}", {"token": TOKEN}, "unencrypted"),
        (f"http://{TOKEN}@127.0.0.1", {}, "no password"),
        (f"http://127.0.0.1/?token={TOKEN}", {}, "no query"),
        (f"http://me:{TOKEN}/x@127.0.0.1", {}, "percent-encoded"),
        (f"http://localhost:12/{TOKEN}@127.0.0.1", {}, "percent-encoded"),
        (f"http://me:{TOKEN}@127.0.0.1:99999", {}, "not an endpoint"),
        (f"http://me:{TOKEN}@[::1", {}, "not an endpoint"),
        (f"htps://me:{TOKEN}@127.0.0.1", {}, "not an endpoint"),
        (f"tcp://me:{TOKEN}@127.0.0.1:1", {}, "not an endpoint"),
        (f"me:{TOKEN}@127.0.0.1", {}, "not an endpoint"),
        ("http://", {}, "not an endpoint"),
        ("http://127.0.0.1", {"token": f"{TOKEN}\r\nHost: other"}, "line break"),
        ("http://127.0.0.1", {"token": " \n"}, "blank"),
        ("http://127.0.0.1", {"key": "a", "server_key": "b"}, "for ZeroMQ"),
        ("http://127.0.0.1", {"ca_file": __file__}, "https://"),
        ("https://127.0.0.1", {"ca_file": __file__}, "holds no certificate"),
        ("https://127.0.0.1", {"ca_file": f"{__file__}.absent"}, "cannot read"),
        ("ipc:///absent", {"token": TOKEN}, "need an http"),
        (None, {"token": TOKEN}, "need an http"),
    ],
)
def test_what_cannot_work_or_would_expose_the_token_raises_at_once(endpoint, options, words):
    with pytest.raises(ValueError, match=words) as failure:
        Client(endpoint, **options)
    assert TOKEN not in all_that_shows(failure.value)


def test_the_token_comes_from_the_option_the_url_or_the_environment_and_is_never_shown(peer, monkeypatch):
    server = peer(ok)
    with_password = server.url.replace("//", "//:in%2Furl@")

    def sent(client):
        assert client.run_code("1").ok and client.endpoint == server.url
        assert "url" not in repr(vars(client._service)) and TOKEN not in repr(vars(client._service))
        return server.sent("run")[-1].headers.get("Authorization")

    assert sent(Client(server.url)) is None
    monkeypatch.setenv("LOCKGATE_TOKEN", f"\ufeff{TOKEN}\r\n")
    assert sent(Client(server.url)) == f"Bearer {TOKEN}"
    assert sent(Client(with_password)) == "Bearer in/url"
    assert sent(Client(with_password, token="given")) == "Bearer given"
    assert sent(Client(server.url, token="é é")) == "Basic " + base64.b64encode(":é é".encode()).decode()
    assert sent(Client(server.url.replace("//", "//me:pw@"))) == "Basic bWU6cHc="
    with pytest.raises(ValueError, match="unencrypted"):
        Client(f"http://{REMOTE}")
    monkeypatch.setenv("LOCKGATE_ENDPOINT", with_password)
    assert sent(Client()) == sent(Client(Client().endpoint)) == "Bearer in/url"


def test_the_environments_token_goes_only_to_the_environments_url(peer, monkeypatch):
    server, other = peer(ok), peer(ok)
    monkeypatch.setenv("LOCKGATE_TOKEN", TOKEN)
    monkeypatch.setenv("LOCKGATE_ENDPOINT", server.url)
    for url in (f"{server.url}/", f"{server.url}/other", other.url):
        assert Client(url).run_code("1").ok
    sent = [request.headers.get("Authorization") for request in server.sent("run") + other.sent("run")]
    assert sent == [f"Bearer {TOKEN}", None, None]


def page(status, **headers):
    return response(status, f"<html><title>{status}</title><h1>nginx</h1></html>".encode(), **headers)


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (page("404 Not Found"), ServiceUnavailable, "answered 404 Not Found, which is not from lockgate"),
        (
            response("200 OK", b"<p>Sign\n\x1b[2J in"),
            ServiceUnavailable,
            r"\(Sign \[2J in\).*not from lockgate",
        ),
        (response("200 OK", {"status": "ok"}), ServiceUnavailable, "not from lockgate"),
        (response("200 OK", b"[" * 100_000, "application/json"), ServiceUnavailable, "not from lockgate"),
        (response("200 OK", b"<" * 100_000, Content_Length=10**12), ServiceUnavailable, "not from lockgate"),
        (response("202 Accepted"), ServiceUnavailable, "is it lockgate"),
        (response("500 Oops", f"Bad: Bearer {TOKEN}".encode()), ServiceUnavailable, r"Bad: Bearer \*\*\*"),
        (STREAM + chunk(b"data: hello\n\n"), ServiceUnavailable, "not from lockgate"),
        (STREAM + b"zz\r\n", ServiceUnavailable, "malformed"),
        (response("200 OK", Content_Length=-1), ServiceUnavailable, "malformed"),
        (b"HTTP/1.1 200 OK\r\n" + b"a: b\r\n" * 20_000, ServiceUnavailable, "too long"),
        (f"HTTP/1.1 200 OK\r\nBearer {TOKEN}\r\n\r\n".encode(), ServiceUnavailable, "malformed"),
        (b"SSH-2.0", ServiceUnavailable, "does not answer in HTTP"),
        (b"", ServiceUnavailable, "stopped answering"),
        (None, ServiceUnavailable, "hangs up without an answer"),
        (page("502 Bad Gateway"), ServiceUnavailable, "a proxy answered 502 Bad Gateway$"),
        (page("401 Unauthorized"), AuthenticationError, "401 Unauthorized: check the token"),
        (page("413 Too Large"), InvalidRequest, "too large for the proxy"),
        (page("429 Slow Down"), NotAdmitted, "429 Slow Down"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_that_is_not_the_services_is_explained(peer, answer, kind, words):
    with pytest.raises(kind, match=words) as failure:
        Client(peer(lambda _: answer).url, token=TOKEN, **IMPATIENT).run_code("1")
    assert str(failure.value).isprintable() and len(str(failure.value)) < 500
    assert TOKEN not in all_that_shows(failure.value)


def test_a_port_that_refuses_raises():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceUnavailable, match="not running"):
            Client(f"http://127.0.0.1:{port.getsockname()[1]}", **IMPATIENT).map(["1"] * 100)


def test_a_redirect_is_not_followed(peer):
    elsewhere = peer(ok)
    server = peer(lambda _: page("307 Moved", Location=f"{elsewhere.url}/v1/run"))
    with pytest.raises(ServiceUnavailable, match=f"{elsewhere.url}.*not followed"):
        Client(server.url, token=TOKEN).run_code("1")
    assert not elsewhere.connections


def test_a_refusal_that_comes_before_the_request_is_read_is_not_lost(peer, certificates):
    for certificate in (None, certificates["local"]):
        server = peer(lambda _: page("413 Too Large"), certificate, max_body=100)
        client = Client(server.url, ca_file=certificate and certificate[0])
        with pytest.raises(InvalidRequest, match="too large"):
            client.run_code("1", files={"large": bytes(16 << 20)})


def test_a_certificate_is_verified_before_anything_is_sent(peer, certificates, scratch, monkeypatch):
    (local, _), (remote, _) = certificates.values()
    server, misnamed = peer(ok, certificates["local"]), peer(ok, certificates["remote"])
    for url, ca_file in ((server.url, None), (server.url, remote), (misnamed.url, remote)):
        with pytest.raises(AuthenticationError, match=r"certificate.*is not valid"):
            Client(url, token=TOKEN, ca_file=ca_file).run_code("1")
    assert not server.requests and not misnamed.requests
    text = local.read_text()
    for content in (f"\ufeff# é\n{text}".replace("\n", "\r\n").encode(), ssl.PEM_cert_to_DER_cert(text)):
        (scratch / "ca").write_bytes(content)
        assert Client(server.url, ca_file=scratch / "ca").run_code("1").ok
    monkeypatch.setenv("LOCKGATE_CA_FILE", str(local))
    assert Client(f"https://localhost:{server.port}").run_code("1").ok


def test_https_to_a_plain_server_says_so():
    with socket.create_server(("127.0.0.1", 0)) as server, contextlib.ExitStack() as stack:
        refuse = lambda: stack.enter_context(server.accept()[0]).sendall(page("400 Bad Request"))  # noqa: E731
        threading.Thread(target=refuse).start()
        with pytest.raises(ServiceUnavailable, match="does not speak TLS"):
            Client(f"https://127.0.0.1:{server.getsockname()[1]}").run_code("1")


def test_the_environments_proxy_gets_a_tunnel_and_never_a_request_for_loopback(
    peer, certificates, monkeypatch
):
    server, local = peer(ok, certificates["remote"]), peer(ok)

    def tunnel(request):
        if request.headers["Proxy-Authorization"] != "Basic bWU6cHc=":
            return page("407 Who Are You")
        request.connection.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        return request.relay_to(server.port)

    proxy = peer(tunnel)
    monkeypatch.setenv("all_proxy", f"me:pw@127.0.0.1:{proxy.port}")
    for url in (local.url, f"http://localhost:{local.port}", f"http://[::ffff:127.0.0.1]:{local.port}"):
        assert Client(url)._service._address.http.proxy is None
    assert Client(local.url, token=TOKEN).run_code("1").ok and not proxy.connections
    options = {"token": TOKEN, "ca_file": certificates["remote"][0]}
    assert Client(f"https://{REMOTE}", **options).run_code("1").ok
    assert proxy.requests[0].line == f"CONNECT {REMOTE}:443 HTTP/1.1"
    assert "Authorization" not in proxy.requests[0].headers
    assert "Proxy-Authorization" not in server.requests[0].headers

    monkeypatch.setenv("https_proxy", f"http://me:wrong@127.0.0.1:{proxy.port}")
    with pytest.raises(AuthenticationError, match="proxy answered 407"):
        Client(f"https://{REMOTE}", **options).run_code("1")
    monkeypatch.setenv("https_proxy", "socks5://127.0.0.1:1")
    with pytest.raises(ValueError, match="no_proxy"):
        Client(f"https://{REMOTE}")
    monkeypatch.setenv("no_proxy", ".invalid")
    assert Client(f"https://{REMOTE}")._service._address.http.proxy is None


def test_plain_http_to_another_host_goes_through_the_environments_proxy(peer, monkeypatch):
    proxy = peer(ok)
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert Client(f"http://{REMOTE}:8080/a").run_code("1").ok
    assert proxy.requests[0].line == f"POST http://{REMOTE}:8080/a/v1/run HTTP/1.1"


def test_a_name_that_is_not_found_ends_every_call_of_an_id(monkeypatch):
    def not_found(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    async def main():
        client = AsyncClient(f"http://{REMOTE}", **IMPATIENT)
        runs = asyncio.gather(*(client.run_code("1", id="same") for _ in range(2)), return_exceptions=True)
        return await asyncio.wait_for(runs, DEADLINE_SECONDS)

    monkeypatch.setattr(socket, "getaddrinfo", not_found)
    assert ["not known" in str(error) for error in asyncio.run(main())] == [True, True]


def test_a_connection_is_kept_and_one_that_the_server_closes_is_replaced(peer):
    server = peer(ok)
    client = Client(f"{server.url}/tools/lock gate/")
    assert all(client.run_code("1").ok for _ in range(20))
    assert len({request.connection for request in server.sent("run")}) <= 2  # a probe may have taken one
    assert server.requests[0].line == "POST /tools/lock%20gate/v1/run HTTP/1.1"
    for _ in range(20):
        server.cut()
        assert client.run_code("1").ok


@pytest.mark.parametrize(
    "first",
    [None, page("504 Gateway Timeout"), page("502 Bad Gateway"), STREAM + chunk(b": hello\n\n") + chunk(b"")],
)
def test_a_request_that_got_no_result_is_sent_again_as_it_was(peer, first):
    server = peer(at_first(first, first))
    assert Client(server.url).run_code("1").ok
    assert len(server.sent("run")) == 3 and len({request.body for request in server.sent("run")}) == 1


@pytest.mark.parametrize("part", [STREAM[:20], STREAM + b"9\r\ndata", response("200 OK", {"a": 1})[:-1]])
def test_an_answer_that_is_cut_short_is_asked_for_again(peer, part):
    server = peer(lambda request: ok(request) if server.requests[1:] else request.connection.sendall(part))
    assert Client(server.url).run_code("1").ok


def test_output_has_no_gap_though_a_kept_connection_is_cut_before_any_answer(peer):
    def script(request):
        if len(server.sent("run")) == 2:
            return None  # and the block prints "a" meanwhile
        output = {"type": "output", "id": request.fields["id"], "stream": "stdout", "text": "b"}
        return STREAM + chunk(event(output) + event(request.result(stdout="ab"))) + chunk(b"")

    server, seen = peer(script), []
    client = Client(server.url)
    assert client.run_code("1").ok and client.run_code("1", on_stdout=seen.append).ok
    assert "".join(seen) == "ab"


def test_only_an_http_endpoint_needs_h11():
    code = "import sys; sys.modules['h11'] = None; import lockgate; lockgate.Client(sys.argv[1]).status()"
    with Peer(ok) as server:
        command = [sys.executable, "-c", code, server.url]
        done = subprocess.run(command, env=package_env(), capture_output=True, timeout=DEADLINE_SECONDS)
    assert b"in status" in done.stderr and b"import of h11 halted" in done.stderr


def test_a_request_that_is_always_cut_fails_alone(peer):
    server = peer(lambda request: None if b"poison" in request.body else ok(request))
    client = Client(server.url, connect_timeout=1)
    with pytest.raises(ServiceUnavailable, match="keeps cutting"):
        client.run_code("poison")
    assert client.run_code("1").ok


def test_retry_after_is_obeyed(peer):
    times = []
    script = at_first(page("429 Slow Down", Retry_After="0.3"), page("503 Busy", Retry_After="0"))
    server = peer(lambda request: times.append(time.monotonic()) or script(request))
    assert Client(server.url).run_code("1").ok and times[1] - times[0] >= 0.3
    later = email.utils.formatdate(time.time() + 3600, usegmt=True)
    with pytest.raises(NotAdmitted) as refusal:
        Client(peer(lambda _: page("503 Busy", Retry_After=later)).url).run_code("1")
    assert 3000 < refusal.value.retry_after <= 3600


@pytest.mark.parametrize("framing", ["chunks", "until closed"])
def test_a_stream_may_be_cut_up_in_any_way(peer, framing):
    text = "é\u2028\x85\ndata: 😀\n"

    def dribble(request):
        output = {"type": "output", "id": request.fields["id"], "stream": "stdout", "text": text}
        data = b": beat\n\n" + event(output) * 2 + event(request.result(stdout=text * 2))
        data = data.replace(b"\n", b"\r\n")
        pieces = [data[place : place + 3] for place in range(0, len(data), 3)]
        head = STREAM if framing == "chunks" else b"HTTP/1.0 200 OK\ncontent-type: text/event-stream; a=b\n\n"
        for piece in (
            b"HTTP/1.1 103 Early\r\n\r\n",
            head,
            *(map(chunk, pieces) if head is STREAM else pieces),
        ):
            request.connection.sendall(piece)

    seen = []
    assert Client(peer(dribble).url).run_code("1", on_stdout=seen.append).ok
    assert seen == [text, text]


def test_a_cancel_that_overtakes_its_job_is_sent_again(peer):
    cancelled = threading.Event()

    def script(request):
        if request.fields["op"] == "run":
            cancelled.wait(DEADLINE_SECONDS)
        elif request.fields["op"] == "cancel" and len(server.sent("cancel")) < 3:
            return response(
                "400 Bad Request", request.result("invalid", error={"name": "", "value": "unknown"})
            )
        elif request.fields["op"] == "cancel":
            cancelled.set()
        return response("200 OK", request.result("cancelled"))

    server = peer(script)
    client = Client(server.url)
    threading.Thread(target=client.run_code, args=("1",), kwargs={"id": "late"}).start()
    wait_until(lambda: server.sent("run"))
    assert client.cancel("late").status == "cancelled"


@pytest.mark.parametrize(
    ("refusal", "member"),
    [(None, "value"), (page("429 Slow Down", Retry_After="0"), "value"), (page("413 Too Large"), "error")],
)
def test_a_block_gets_an_answer_though_the_first_did_not_get_in(peer, refusal, member):
    def script(request):
        if request.fields["op"] == "tool_result":
            return refusal if len(server.sent("tool_result")) == 1 else response("202 Accepted")
        if request.fields["op"] == "run":
            call = {
                "type": "tool_call",
                "id": request.fields["id"],
                "call": 1,
                "name": "f",
                "args": [],
                "kwargs": {},
            }
            request.connection.sendall(STREAM + chunk(event(call)))
            (answer,) = wait_until(lambda: server.sent("tool_result")[1:])
            return chunk(event(request.result(meta=answer.fields))) + chunk(b"")
        return ok(request)

    server = peer(script)
    answer = Client(server.url, user="ada").run_code("f()", tools={"f": lambda: 1}).meta
    assert answer.keys() == {"op", "id", "user", "call", member}


@pytest.mark.parametrize("seed", range(20))
def test_a_request_gets_its_turn_once_and_only_after_those_that_it_waits_for(seed):
    chance = random.Random(seed)
    queue, waiting, going = TurnQueue(), {}, set()
    for item in range(300):
        if item < 200 and chance.random() < 0.6:
            waiting[item] = Turn((), chance.choice([None, "", "a", "a", "b"]))
            released = [item] if queue.add(item, waiting[item].context) else []
        elif waiting:
            done = chance.choice(sorted(going if chance.random() < 0.7 else waiting))
            going.discard(done)
            released = queue.remove(done, waiting.pop(done).context)
        else:
            continue
        for each in released:
            assert each not in going
            assert not any(waiting[each].waits_for(turn) for other, turn in waiting.items() if other < each)
        going.update(released)
        assert not waiting or min(waiting) in going
