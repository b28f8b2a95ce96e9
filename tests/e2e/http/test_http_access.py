"""Who gets in over HTTP: tokens, TLS, and the guards of a port without a token."""

import json
import socket
import ssl
import stat
import urllib.request
from pathlib import Path

import httpx
import pytest
from harness import DEADLINE_SECONDS, free_port
from http_service import HttpService, digest, events, is_closed, make_certificate, read_response
from wire import audit_jobs

RUN = {"code": "6 * 7"}
ANY_ADDRESS = "0.0.0.0:8443"  # only checked, never listened on
KEY = "rq:rM>}U?@Lns47E1%kR.o@n%FcmmsL/@{H8]yf7"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def guarded():
    other = {"http": f"127.0.0.1:{free_port()}", "http_tokens": digest("theirs")}
    tokens = [digest("ours"), digest("with:colon")]
    with HttpService(tenant={"http_tokens": tokens}, config={"tenants": {"other": other}}) as service:
        service.other_url = f"http://{other['http']}"
        yield service


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:1", "127.0.0.1", "127.8.8.8:80", "[::1]", "[::1]:8080"]
)
def test_without_a_token_loopbacks_names_are_served(http_service, host):
    assert http_service.http.post("/v1/run", json=RUN, headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *[
            ({"Host": host}, 403)
            for host in [
                "a.test",
                "localhost.a.test",
                "127.0.0.1.a.test:80",
                "localhost:80@a.test",
                "0.0.0.0",
                "*",
                "",
            ]
        ],
        *[({"Origin": origin}, 403) for origin in ["https://a.test", "null", "http://localhost", ""]],
        ({"Origin": "https://a.test", **bearer("made-up")}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        *[
            ({"Content-Type": kind}, 415)
            for kind in [
                "text/plain",
                "text/plain; application/json",
                "multipart/form-data",
                "application/jsonx",
                "",
            ]
        ],
        ({"Content-Encoding": "gzip"}, 415),
    ],
    ids=str,
)
def test_what_a_web_page_could_send_is_refused_and_does_not_run(http_service, headers, status):
    answer = http_service.http.post("/v1/run", json={**RUN, "id": "from-a-page"}, headers=headers)

    assert (answer.status_code, answer.json()["status"]) == (status, "invalid")
    assert "access-control-allow-origin" not in answer.headers
    assert http_service.http.get("/v1/jobs/from-a-page").status_code == 404


def test_json_needs_its_content_type_which_may_have_parameters(http_service):
    def post(**headers):
        return http_service.http.post("/v1/run", content=json.dumps(RUN), headers=headers).status_code

    assert post() == 415
    assert post(**{"content-type": "Application/JSON; charset=utf-8"}) == 200


@pytest.mark.parametrize(
    "headers",
    [
        "Transfer-Encoding: chunked\r\n",
        "Transfer-Encoding : chunked\r\n",
        "Transfer-Encoding: gzip\r\n",
        "Content-Length: 17\r\n",
        "Host: a.test\r\n",
        "X: 1\rTransfer-Encoding: chunked\r\n",
    ],
)
def test_a_head_that_a_proxy_could_read_otherwise_ends_the_connection(http_service, headers):
    connection = http_service.send(RUN, headers=headers)

    # The latest libmicrohttpd refuses an unknown coding itself.
    assert read_response(connection)[0] in ((400, 501) if "gzip" in headers else (400,))
    assert is_closed(connection)


@pytest.mark.parametrize(
    "options",
    [
        {"headers": bearer("ours")},
        {"headers": {"Authorization": "bearer  ours", "Host": "a.test", "Origin": "https://a.test"}},
        {"auth": ("", "ours")},
        {"auth": ("anyone", "with:colon")},
    ],
    ids=str,
)
def test_a_token_comes_as_bearer_or_as_a_basic_password(guarded, options):
    assert guarded.http.post("/v1/run", json=RUN, **options).json()["text"] == "42"


@pytest.mark.parametrize(
    "options",
    [
        {},
        *[{"headers": bearer(token)} for token in ["our", "ourss", "theirs", digest("ours")]],
        *[{"headers": {"Authorization": text}} for text in ["ours", "Bearer", "Basic !", "Basic b3Vycw=="]],
        {"auth": ("ours", "")},
    ],
    ids=str,
)
@pytest.mark.parametrize("path", ["/v1/status", "/none"])
def test_only_a_tenants_own_tokens_get_in(guarded, path, options):
    answer = guarded.http.get(path, **options)

    assert (answer.status_code, answer.json()["status"]) == (401, "invalid")
    assert "Bearer" in answer.headers["www-authenticate"]


def test_a_client_that_waits_for_the_challenge_gets_in(guarded):
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, guarded.url, "me", "ours")
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPBasicAuthHandler(passwords)
    )

    assert json.load(opener.open(f"{guarded.url}/v1/status"))["status"] == "ok"


def test_a_password_that_a_browser_remembers_is_of_no_use_to_a_page(guarded):
    answer = guarded.http.post("/v1/sessions", auth=("", "ours"), headers={"Origin": "https://a.test"})

    assert answer.status_code == 403


def test_a_token_is_asked_for_on_each_request_of_a_connection(guarded):
    connection = guarded.send(RUN, headers="Authorization: Bearer ours\r\n")
    assert read_response(connection)[0] == 200
    connection.sendall(b"GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n")

    assert read_response(connection)[0] == 401


def test_tenants_share_no_jobs_or_sessions_over_http(guarded):
    session = guarded.http.post("/v1/sessions", json={"id": "opened"}, headers=bearer("ours")).json()[
        "session"
    ]["id"]

    for path in ("/v1/jobs/opened", f"/v1/sessions/{session}/list"):
        assert guarded.http.get(path, headers=bearer("ours")).status_code == 200
        assert guarded.http.get(guarded.other_url + path, headers=bearer("theirs")).status_code == 404


def test_a_reload_revokes_a_token_on_live_connections(serve_http):
    service = serve_http(tenant={"http_tokens": [digest("old"), digest("kept")]}, config={"drain_timeout": 0})
    waiting = {"code": "wait()", "tools": ["wait"]}
    half_sent = service.send(b"{", size=2, line="POST /v1/sessions", headers="Authorization: Bearer old\r\n")
    with (
        service.http.stream("POST", "/v1/run", json=waiting, headers=bearer("old")) as revoked,
        service.http.stream("POST", "/v1/run", json=waiting, headers=bearer("kept")) as kept,
    ):
        revoked, kept = events(revoked), events(kept)
        next(revoked)
        call = next(kept)
        assert service.reload(
            service.settings({"http_tokens": [digest("kept"), digest("new")]}, {"drain_timeout": 0})
        )

        with pytest.raises(httpx.TransportError):
            next(revoked)
        assert is_closed(half_sent)
        assert service.http.get("/v1/status", headers=bearer("old")).status_code == 401
        service.http.post(f"/v1/jobs/{call['id']}/tool_result", json={"call": 1}, headers=bearer("new"))
        assert next(kept)["status"] == "ok"


def test_keygen_makes_a_token_that_the_service_never_holds(lockgate, serve_http, scratch):
    path = scratch / "ci.token"
    printed = lockgate("keygen", "--token", path).stdout.strip()
    token = path.read_text().strip()
    service = serve_http(tenant={"http_tokens": printed})

    assert (printed, stat.S_IMODE(path.stat().st_mode)) == (digest(token), 0o600)
    assert service.http.post("/v1/run", json=RUN, headers=bearer(token)).status_code == 200
    assert token not in service.log() + json.dumps([service.status(), audit_jobs(service)])
    assert lockgate("keygen", "--token", path).returncode == 1
    path.write_bytes(f"\ufeff{token}\r\n".encode())
    assert lockgate("keygen", "--token", "--show", path).stdout.strip() == printed


@pytest.mark.parametrize(
    ("tenant", "complaint"),
    [
        ({"http": ANY_ADDRESS}, "needs a token"),
        ({"http": "[::]:8443", "tls": {"certificate": "a", "key": "b"}}, "needs a token"),
        ({"http": ANY_ADDRESS, "http_tokens": digest("a")}, "needs TLS"),
        ({"http": "127.0.0.1:1", "behind_tls_proxy": True}, "without a token"),
        ({"http": "127.0.0.1:1", "client_keys": KEY}, "a way round the tenant's client_keys"),
        ({"http": "127.0.0.1:1", "jobs": "tcp://localhost:1"}, "already used"),
        ({"http": "a.test:80"}, "not an IP address and port"),
        ({"http": "127.0.0.1:1", "http_tokens": "lg_secret"}, "never the token"),
        ({"http": "127.0.0.1:1", "http_tokens": digest("")}, "an empty token"),
        ({"http": "127.0.0.1:1", "tls": {"key": "a"}}, "needs both"),
        ({"http": "127.0.0.1:1", "tls": {"certificate": "none.crt", "key": "a"}}, "none.crt"),
        (
            {"http": "127.0.0.1:1", "tls": {"certificate": "c.yaml", "key": "a"}},
            "has no CERTIFICATE in PEM form",
        ),
    ],
)
def test_an_unsafe_or_faulty_config_is_refused(lockgate, scratch, tenant, complaint):
    (scratch / "c.yaml").write_text(json.dumps({"tenants": {"local": tenant}}))
    done = lockgate("serve", "--check", "--config", scratch / "c.yaml")

    assert done.returncode == 2
    assert complaint in done.stderr
    assert "lg_secret" not in done.stderr


def test_off_loopback_a_token_and_tls_or_the_operators_word_are_enough(lockgate, scratch):
    for protection in ({"behind_tls_proxy": True}, {"tls": make_certificate(scratch)}):
        (scratch / "c.yaml").write_text(
            json.dumps({"tenants": {"local": {"http_tokens": digest("a"), **protection}}})
        )
        done = lockgate("serve", "--check", "--config", scratch / "c.yaml", "--http", ANY_ADDRESS)

        assert json.loads(done.stdout)["tenants"]["local"]["http"] == [ANY_ADDRESS]
    assert (
        "--http: 0.0.0.0:8443 is not loopback" in lockgate("serve", "--check", "--http", ANY_ADDRESS).stderr
    )


def connect_tls(service, certificate):
    context = ssl.create_default_context(cafile=certificate)
    return context.wrap_socket(service.connect(), server_hostname="localhost")


def test_tls_serves_large_bodies_and_a_reload_brings_a_new_certificate(serve_http, scratch):
    old, new = make_certificate(scratch, "old"), make_certificate(scratch, "new")
    for path in map(Path, new.values()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    service = serve_http(tenant={"tls": old})
    text = "x" * 1_000_000
    status = b"GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n"

    assert service.post(code="print(input())", stdin=text).json()["stdout"] == text + "\n"
    with connect_tls(service, old["certificate"]) as earlier:
        assert not service.reload(service.settings({"tls": {**new, "key": old["key"]}}))
        assert "cannot serve with this certificate and key" in service.log()
        assert service.reload(service.settings({"tls": new}))
        with connect_tls(service, new["certificate"]) as later:
            for connection in (earlier, later):
                connection.sendall(status)
                assert read_response(connection)[0] == 200
    with pytest.raises(ssl.SSLCertVerificationError):
        connect_tls(service, old["certificate"])
    with pytest.raises(httpx.TransportError):
        service.http.get(f"http://{service.address}/v1/status")


def test_a_reload_opens_moves_and_closes_a_port(serve):
    port, moved = free_port(), free_port()
    service = serve(config={})

    def get(number):
        return httpx.get(f"http://127.0.0.1:{number}/v1/status", trust_env=False).status_code

    assert service.reload({"tenants": {"local": {"http": f"127.0.0.1:{port}"}}})
    with socket.create_connection(("127.0.0.1", port), DEADLINE_SECONDS) as idle:
        with socket.create_server(("127.0.0.1", moved)):
            assert not service.reload({"tenants": {"local": {"http": f"127.0.0.1:{moved}"}}})
        assert get(port) == 200
        assert service.reload()
        assert is_closed(idle)
    assert get(moved) == 200
    with pytest.raises(httpx.ConnectError):
        get(port)
