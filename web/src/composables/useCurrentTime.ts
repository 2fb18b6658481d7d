import { ref, watchEffect } from "vue";

/** The current time in epoch milliseconds, updated every `intervalMs` while `isEnabled()`. */
export function useCurrentTime(intervalMs: number, isEnabled: () => unknown = () => true) {
  const now = ref(Date.now());
  watchEffect((onCleanup) => {
    now.value = Date.now();
    if (!isEnabled()) return;
    const timer = setInterval(() => (now.value = Date.now()), intervalMs);
    onCleanup(() => clearInterval(timer));
  });
  return now;
}
