"""The local issuer, extended with a login session and each provider's logout rules."""

from typing import override

from tests.support.issuer import Issuer

INVALID_REQUEST = 400, {"error": "invalid_request"}, None


class SessionIssuer(Issuer):
    """`provider` is "cognito", "oidc" or "no_logout". If None, logins create no session.

    One session stands for the issuer's cookie in the single browser context of a test.
    """

    def reset(self, registered_uri, provider=None):
        """`registered_uri` is the client's only callback URL and only sign-out URL."""
        self.registered_uri, self.provider = registered_uri, provider
        self.session, self.refresh_tokens_revoked, self.lifetime = None, False, 3600
        # As with Cognito, these endpoints are not on the issuer's origin.
        domain = self.url.replace("127.0.0.1", "localhost")
        self.discovery = {
            "token_endpoint": f"{domain}/token",
            "end_session_endpoint": None if provider == "no_logout" else f"{domain}/logout",
        }

    @override
    def handle_request(self, method, path, query, form):
        if path == "/logout":
            return self._handle_logout(method, query)
        if form.get("grant_type") == "refresh_token" and self.refresh_tokens_revoked:
            return 400, {"error": "invalid_grant"}, None
        if path == "/authorize":
            if query.get("redirect_uri") != self.registered_uri:
                return INVALID_REQUEST
            if form:
                self.session = form if self.provider else None
                self.refresh_tokens_revoked = False
            elif self.session and query.get("prompt") != "login":
                form = self.session
        return super().handle_request(method, path, query, form)

    def _handle_logout(self, method, query):
        if self.provider == "cognito":
            is_identified = method == "GET" and query.get("client_id") == self.audience
            redirect_uri = query.get("logout_uri")
        else:
            is_identified = "id_token_hint" in query or query.get("client_id") == self.audience
            redirect_uri = query.get("post_logout_redirect_uri")
        if not is_identified or redirect_uri != self.registered_uri:
            return INVALID_REQUEST
        self.session = None
        return 302, "", redirect_uri
