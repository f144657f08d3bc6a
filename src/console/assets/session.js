// Who is logged in, and what their tags let them do. The broker decides: this only spares them a refusal.

import { parameter } from "./address.js";
import { get, hasStatus } from "./api.js";

export const session = {
  /** @type {User | undefined} */
  user: undefined,
  /** The virtual hosts that the user can see. @type {string[]} */
  vhosts: [],
  /** Whether a login has run out in this tab, as at a restart or a change of leader. */
  hasEnded: false,
};

/** Asks who is logged in, and forgets the user if nobody is. */
export async function identify() {
  try {
    /** @type {User} */
    const user = await get("whoami");
    /** @type {Vhost[]} */
    const vhosts = await get("vhosts", { columns: "name" });
    Object.assign(session, { user, vhosts: vhosts.map(({ name }) => name) });
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
    session.hasEnded ||= Boolean(session.user);
    session.user = undefined;
  }
}

/** @param {"administrator" | "policymaker" | "monitoring"} tag */
export const is = (tag) => session.user?.tags.some((own) => own === tag || own === "administrator") ?? false;

/** Where something new goes unless the user says otherwise. */
export const usualVhost = () => parameter("vhost") || (session.vhosts[0] ?? "/");
