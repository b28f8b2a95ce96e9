import stat

import zmq
import zmq.auth


def test_the_key_file_is_private_and_pyzmq_reads_it(lockgate, scratch):
    path = scratch / "agent.key"
    printed = lockgate("keygen", path).stdout
    public, secret = zmq.auth.load_certificate(path)
    assert printed == public.decode() + "\n"
    assert zmq.curve_public(secret) == public
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert lockgate("keygen", "--show", path).stdout == printed
    assert lockgate("keygen", scratch / "other.key").stdout != printed


def test_a_key_is_never_replaced(lockgate, scratch):
    path = scratch / "agent.key"
    lockgate("keygen", path)
    before = path.read_bytes()
    done = lockgate("keygen", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert path.read_bytes() == before


def test_a_certificate_from_pyzmq_is_read(lockgate, scratch):
    public_file, _ = zmq.auth.create_certificates(scratch, "theirs")
    public, _ = zmq.auth.load_certificate(public_file)
    assert lockgate("keygen", "--show", public_file).stdout.strip() == public.decode()


def test_another_kind_of_file_is_refused(lockgate, scratch):
    (scratch / "notes").write_text("no key here\n")
    done = lockgate("keygen", "--show", scratch / "notes")
    assert done.returncode == 1
    assert "holds no CURVE key" in done.stderr
