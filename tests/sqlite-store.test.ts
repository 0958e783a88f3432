import { InMemoryStore } from "@langchain/langgraph";
import { UserError } from "detour-planner";
import { describe, expect, test } from "vitest";
import { agentOf, reader, step, thread } from "./support/scenario.js";
import { opened } from "./support/sqlite.js";

const keys = (items) => items.map(({ key }) => key);

async function filled(store) {
  await store.put(["users", "ann"], "a", { n: 1, tag: "x" });
  await store.put(["users", "ann"], "b", { n: 2, tag: "y" });
  await store.put(["users", "ann", "notes"], "c", { n: 3, tag: "x", done: true });
  await store.put(["users", "anna"], "d", { n: "4", tag: null });
  await store.put(["Users_%", "ö 😀", "notes"], "e", {});
  return store;
}

describe.each([
  ["InMemoryStore", () => new InMemoryStore()],
  ["the SQLite store", () => opened().store],
])("%s", (_name, make) => {
  test("gives back an item, and null for one that is not there", async () => {
    const store = await filled(make());
    expect(await store.get(["users", "ann"], "a")).toEqual({
      namespace: ["users", "ann"],
      key: "a",
      value: { n: 1, tag: "x" },
      createdAt: expect.any(Date),
      updatedAt: expect.any(Date),
    });
    expect(await store.get(["users"], "a")).toBeNull();
  });

  test("replaces a value, keeping the item's place and its time of creation", async () => {
    const store = await filled(make());
    const { createdAt } = await store.get(["users", "ann"], "a");
    await store.put(["users", "ann"], "a", { other: true });
    const [first] = await store.search([]);
    expect([first.key, first.value, first.createdAt]).toEqual(["a", { other: true }, createdAt]);
  });

  test("deletes an item, and lets a missing one be", async () => {
    const store = await filled(make());
    await store.delete(["users", "ann"], "a");
    await store.delete(["users", "ann"], "never");
    expect(keys(await store.search(["users", "ann"]))).toEqual(["b", "c"]);
  });

  test.each([
    [[], {}, "abcde"],
    [["users"], {}, "abcd"],
    [["users", "ann"], {}, "abc"],
    [["user"], {}, ""],
    [["Users_%", "ö 😀"], {}, "e"],
    [[], { limit: 2, offset: 1 }, "bc"],
    [[], { offset: 9 }, ""],
    [[], { query: "ignored without an index" }, "abcde"],
    [[], { filter: { tag: "x" } }, "ac"],
    [[], { filter: { tag: "x" }, limit: 1, offset: 1 }, "c"],
    [[], { filter: { tag: "x", done: true } }, "c"],
    [[], { filter: { tag: null } }, "d"],
    [[], { filter: { n: 4 } }, ""],
    [[], { filter: { n: { $eq: 2 } } }, "b"],
    [[], { filter: { n: { $ne: 2 } } }, "acde"],
    [[], { filter: { n: { $gt: 1, $lte: 3 } } }, "bc"],
    [[], { filter: { n: { $gte: 3 } } }, "cd"],
    [[], { filter: { n: { $lt: 2 } } }, "a"],
    [[], { filter: { n: { $in: [1, 3] } } }, "ac"],
    [[], { filter: { n: { $nin: [1, 3] } } }, "bde"],
    [[], { filter: { n: { $like: 1 } } }, ""],
  ])("searches %j with %j", async (prefix, options, found) => {
    const store = await filled(make());
    expect(keys(await store.search(prefix, options)).join("")).toBe(found);
  });

  test("finds ten items unless told otherwise", async () => {
    const store = make();
    for (let n = 0; n < 12; n += 1) await store.put(["many"], `k${n}`, { n });
    expect(await store.search(["many"])).toHaveLength(10);
  });

  test.each([
    [{ prefix: ["users"] }, ["users/ann", "users/ann/notes", "users/anna"]],
    [{ suffix: ["notes"] }, ["Users_%/ö 😀/notes", "users/ann/notes"]],
    [{ prefix: ["*", "ann"], suffix: ["*", "notes"] }, ["users/ann/notes"]],
    [{ prefix: ["users"], maxDepth: 2 }, ["users/ann", "users/anna"]],
    [{ prefix: ["users"], limit: 1, offset: 1 }, ["users/ann/notes"]],
    [{ suffix: ["*", "*", "*", "*"] }, []],
  ])("lists the namespaces for %j", async (options, found) => {
    const store = await filled(make());
    expect((await store.listNamespaces(options)).map((labels) => labels.join("/"))).toEqual(found);
  });

  test("answers a batch's reads from before its puts, of which the last wins", async () => {
    const store = make();
    const at = { namespace: ["n"], key: "k" };
    const results = await store.batch([{ ...at, value: { n: 1 } }, at, { ...at, value: { n: 2 } }]);
    expect(results).toEqual([null, null, null]);
    expect((await store.get(["n"], "k")).value).toEqual({ n: 2 });
  });

  test.each([[[]], [["a.b"]], [[""]]])("refuses the namespace %j", async (namespace) => {
    await expect(make().put(namespace, "k", {})).rejects.toThrow(/namespace/i);
  });

  test("reaches a tool through its config", async () => {
    const store = make();
    const note = reader("note", [
      (_args, config) => config.store.put(["notes"], "k", { n: 1 }).then(() => "ok"),
    ]);
    await agentOf({ tools: [note], store }).invoke({ plan: { steps: [step("a", "note")] } }, thread());
    expect((await store.get(["notes"], "k")).value).toEqual({ n: 1 });
  });
});

describe("only the SQLite store", () => {
  test("compares objects in a filter by value", async () => {
    const { store } = opened();
    await store.put(["n"], "a", { at: { x: 1 } });
    await store.put(["n"], "b", { at: { x: 2 } });
    expect(keys(await store.search(["n"], { filter: { at: { x: 2 } } }))).toEqual(["b"]);
  });

  test("refuses a value that is not JSON, and keeps nothing of its batch", async () => {
    const { store } = opened();
    const puts = [{ n: 1 }, { n: 1n }].map((value, index) => ({ namespace: ["n"], key: `k${index}`, value }));
    await expect(store.batch(puts)).rejects.toThrow('cannot keep "k1": its value is not JSON');
    expect(await store.search([])).toEqual([]);
  });

  test("neither reads, replaces nor deletes an item of a newer format", async () => {
    const { store, db } = opened();
    await store.put(["n"], "k", { n: 1 });
    db.exec("UPDATE detour_store SET version = 99");
    const before = db.prepare("SELECT * FROM detour_store").all();
    for (const use of [
      store.get(["n"], "k"),
      store.search([]),
      store.put(["n"], "k", {}),
      store.delete(["n"], "k"),
    ]) {
      const error = await use.catch((thrown) => thrown);
      expect(error).toBeInstanceOf(UserError);
      expect(error.message).toMatch(/"n\.k".*format version 99.*Upgrade/);
    }
    expect(db.prepare("SELECT * FROM detour_store").all()).toEqual(before);
  });
});
