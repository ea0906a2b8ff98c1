"""Talking to a running node, through a `Client`."""


def call(client, kind, name, **request):
    service = client.node.create_client(kind, name)
    assert service.wait_for_service(60)
    future = service.call_async(kind.Request(**request))
    client.wait(future.done, name, 180)
    return future.result()


def says(client, text):
    client.wait(lambda: text in client.status()[0], f"the status '{text}'", 15)


def labels(client, topic="action_event"):
    return [message.label for message in client.heard[topic]]
