<script setup lang="ts">
import { Inbox, LogOut, Monitor, Moon, ScanText, ScrollText, SquarePen, Sun, X } from "@lucide/vue";
import { computed } from "vue";
import type { CurrentUser } from "../client/index.ts";
import type { Route } from "../composables/useRoute.ts";
import type { AuthSession } from "../oidc.ts";
import { theme } from "../theme.ts";
import AppLogo from "./AppLogo.vue";

const { user, route } = defineProps<{
  user: CurrentUser;
  route: Route;
  pendingCount: number;
  auth?: AuthSession;
}>();
defineEmits<{ close: [] }>();

const THEME_ICONS = { light: Sun, system: Monitor, dark: Moon };

const navigationLinks = computed(() =>
  [
    { view: "chat", href: "#/", label: "New thread", icon: SquarePen, visible: true },
    { view: "extract", href: "#/extract", label: "Extract", icon: ScanText, visible: true },
    { view: "inbox", href: "#/inbox", label: "Approvals", icon: Inbox, visible: user.approver },
    { view: "audit", href: "#/audit", label: "Audit log", icon: ScrollText, visible: user.auditor },
  ].filter(({ visible }) => visible),
);
</script>

<template>
  <aside
    aria-label="Sidebar"
    @keydown.esc="$emit('close')"
    @click="($event.target as Element).closest('a') && $emit('close')"
  >
    <div class="brand">
      <AppLogo />Rillet
      <button id="close-menu" class="icon-button" aria-label="Close menu" @click="$emit('close')">
        <X />
      </button>
    </div>
    <nav aria-label="Views">
      <a
        v-for="{ view, href, label, icon } in navigationLinks"
        :key="view"
        class="nav-link"
        :href="href"
        :aria-current="route.view === view && !route.thread ? 'page' : undefined"
      >
        <component :is="icon" />{{ label }}
        <span v-if="view === 'inbox' && pendingCount" class="count"
          >{{ pendingCount }}<span class="visually-hidden"> waiting</span></span
        >
      </a>
    </nav>
    <slot />
    <div class="account">
      <span class="truncate text-muted" :title="auth?.displayName.value">{{
        auth?.displayName.value ?? "Local user"
      }}</span>
      <button
        v-if="auth"
        class="icon-button"
        title="Sign out"
        aria-label="Sign out"
        @click="auth.signOut()"
      >
        <LogOut />
      </button>
      <div class="segmented-control" role="radiogroup" aria-label="Theme">
        <label v-for="(icon, name) in THEME_ICONS" :key="name" :title="`Theme: ${name}`">
          <input v-model="theme" type="radio" name="theme" :value="name" :aria-label="name" />
          <component :is="icon" />
        </label>
      </div>
    </div>
  </aside>
</template>

<style scoped>
/* The sidebar uses a dark palette in both themes. */
aside {
  --surface: #ffffff21;
  --surface-muted: #ffffff12;
  --border: #ffffff17;
  --text: #e9f4f1;
  --text-muted: #9fbab6;
  --accent: #6fe3c8;
  --warning: #f5c477;
  --warning-background: #ffffff12;
  --error: #ff9f98;
  --error-background: #ffffff12;
  display: flex;
  flex-direction: column;
  padding: 0 12px;
  border-right: 1px solid light-dark(transparent, #1b2a2d);
  background: var(--sidebar-background);
  color: var(--text);
  scrollbar-color: #ffffff30 transparent;
}
.brand {
  display: flex;
  flex: none;
  align-items: center;
  gap: 8px;
  height: 56px;
  margin-bottom: 6px;
  padding-left: 8px;
  font-size: 1.1875rem;
  font-weight: 600;
  letter-spacing: -0.02em;
}
#close-menu {
  margin-left: auto;
  font-size: 1rem;
}
:deep(.nav-link) {
  display: flex;
  align-items: center;
  gap: 10px;
  min-height: 36px;
  padding: 0 10px;
  border-radius: 9px;
  color: #cfe1de;
  font-size: 0.875rem;
  outline-offset: -2px;
  text-decoration: none;
}
:deep(.nav-link:hover) {
  background: var(--surface-muted);
}
:deep(.nav-link[aria-current]) {
  background: #6fe3c821;
  color: #fff;
}
.nav-link svg {
  color: var(--accent);
}
.count {
  margin-left: auto;
  padding: 0 7px;
  border-radius: 99px;
  background: var(--warning);
  color: #2b1c00;
  font-size: 0.75rem;
  font-weight: 650;
}
.account {
  display: flex;
  align-items: center;
  gap: 4px;
  padding: 12px 0 max(12px, env(safe-area-inset-bottom)) 10px;
  border-top: 1px solid var(--border);
}
.account > span {
  flex: 1;
}
.segmented-control label {
  padding: 6px 7px;
}
@media (width >= 52rem) {
  #close-menu {
    display: none;
  }
}
@media (pointer: coarse) {
  :deep(.nav-link) {
    min-height: 44px;
  }
}
</style>
