import type { BaseCheckpointSaver } from "@langchain/langgraph";

export type SaverMoment = "before a save" | "after a save";

/** Calls `at` around every write of the saver. */
export function watch(saver: BaseCheckpointSaver, at: (moment: SaverMoment) => void): void {
  const watched =
    <Args extends unknown[], Result>(write: (...args: Args) => Promise<Result>) =>
    async (...args: Args): Promise<Result> => {
      at("before a save");
      const result = await write(...args);
      at("after a save");
      return result;
    };
  saver.put = watched(saver.put.bind(saver));
  saver.putWrites = watched(saver.putWrites.bind(saver));
}

/**
 * Drops every journal batch after the plan, which leaves what LangGraph's checkpoints alone would keep.
 * The plan stays because a run with no journal at all refuses to resume.
 */
export function switchJournalOff(saver: BaseCheckpointSaver): void {
  const putWrites = saver.putWrites.bind(saver);
  saver.putWrites = async (config, writes, task) => {
    const [channel, text] = writes[0] ?? [];
    if (channel === "entries" && !/"type":"(begin|plan)"/.test(String(text))) return;
    await putWrites(config, writes, task);
  };
}
