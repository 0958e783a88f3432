/** `busy` leaves out the time in which the system ran other processes. */
export interface Span {
  wall: number;
  busy: number;
}

export interface Timing {
  total: Span;
  /** The longest stretch in which the event loop did not turn. */
  block: Span;
}

function start(): () => Span {
  const [began, used] = [performance.now(), process.cpuUsage()];
  return () => {
    const wall = performance.now() - began;
    const { user, system } = process.cpuUsage(used);
    // The processor time includes the engine's background threads, so it can exceed the wall time.
    return { wall, busy: Math.min(wall, (user + system) / 1000) };
  };
}

export async function timed<T>(work: () => T | Promise<T>, record: (timing: Timing) => void): Promise<T> {
  const block: Span = { wall: 0, busy: 0 };
  const total = start();
  let stretch = start();
  const lap = (): void => {
    const { wall, busy } = stretch();
    block.wall = Math.max(block.wall, wall);
    block.busy = Math.max(block.busy, busy);
    stretch = start();
  };
  const turn = (): void => {
    lap();
    next = setImmediate(turn);
  };
  let next = setImmediate(turn);
  try {
    return await work();
  } finally {
    lap();
    clearImmediate(next);
    record({ total: total(), block });
  }
}
