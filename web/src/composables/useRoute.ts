import { computed, onScopeDispose, ref } from "vue";

const VIEWS = ["inbox", "audit", "extract"] as const;

export const getThreadHref = (id: string) => `#/t/${encodeURIComponent(id)}`;

/** The current route. It is stored in the URL fragment, so the server serves a single path. */
export function useRoute() {
  const hash = ref(location.hash);
  const syncHash = () => (hash.value = location.hash);
  addEventListener("hashchange", syncHash);
  onScopeDispose(() => removeEventListener("hashchange", syncHash));

  const route = computed(() => {
    const [, viewSegment, idSegment = ""] = hash.value.split("/");
    // Unlike decodeURIComponent, URLSearchParams does not throw on a malformed escape.
    const thread = viewSegment === "t" ? new URLSearchParams(`t=${idSegment}`).get("t") : null;
    return {
      view: VIEWS.find((view) => view === viewSegment) ?? ("chat" as const),
      thread: thread || undefined,
    };
  });

  function replaceRoute(href: string) {
    history.replaceState(null, "", href);
    syncHash();
  }

  return { route, replaceRoute };
}

export type Route = ReturnType<typeof useRoute>["route"]["value"];
