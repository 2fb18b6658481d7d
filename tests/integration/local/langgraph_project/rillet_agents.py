from rillet import Gate

agents = {"agent": {"approvals": {"refund": Gate()}}}
public_paths = ["/public/*"]
