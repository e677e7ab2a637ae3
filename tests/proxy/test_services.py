"""`proxy --memory` with the stores that keep their state in a database or a service."""

import json
import threading
from http.server import ThreadingHTTPServer

import pytest

from examples import service
from tests.product_servers import WRITERS, skip_unless_installed
from tests.proxy.talk import FILLER, notes_in, user
from tests.proxy.test_edits import files_with
from tests.server import completion

pytestmark = pytest.mark.slow
QUESTION = user("Which pets do Ada and Bram keep?")


@pytest.fixture
def service_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), service.Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["graphiti", "hindsight", "http"])
def test_a_fact_outlasts_a_restart_for_its_own_user_until_it_is_deleted(
    service_url, start, upstream, embedder_folder, tmp_path, name
):
    if name == "http":
        options, write = {"url": service_url}, lambda messages: messages[-1]["content"].splitlines()[1][:30]
    else:
        skip_unless_installed(name)
        options, write = {"embedding_model": str(embedder_folder)}, WRITERS[name]
        options |= {"reranker": None} if name == "hindsight" else {}
    upstream.reply = lambda body: completion("Noted." if "user" in body else write(body["messages"]))
    settings = {"system": json.dumps({name: options}), "memory": str(tmp_path / "memory")}

    def notes_for(proxy, who):
        proxy.ask(QUESTION, user=who)
        return " ".join(notes_in(upstream.bodies[-1]))

    proxy = start(**settings)
    for who, fact in (("ann", "Ada keeps geckos."), ("bob", "Bram keeps ferrets.")):
        proxy.ask(user(f"{fact} Those pets are hers. {FILLER * 4}"), user=who)
        proxy.ask(user("That is all."), user=who)
    assert any("user" not in body for body in upstream.bodies)
    proxy.stop()

    del upstream.bodies[:]
    proxy = start(**settings)
    for_ann, for_bob = notes_for(proxy, "ann"), notes_for(proxy, "bob")
    assert ("geckos" in for_ann, "ferrets" in for_ann) == (True, False)
    assert ("geckos" in for_bob, "ferrets" in for_bob) == (False, True)
    assert all("user" in body for body in upstream.bodies)  # the stores asked their model nothing

    del upstream.bodies[:]
    proxy.admin("DELETE", "messages/0", user="ann").raise_for_status()
    proxy.admin("DELETE", "users", user="bob").raise_for_status()
    notes_for(proxy, "ann")
    for word in ("geckos", "ferrets"):
        assert word not in json.dumps([upstream.bodies, service.histories])
        assert not files_with(tmp_path, word)
    assert proxy.costs.metrics().get("steps_skipped", 0) == 0
