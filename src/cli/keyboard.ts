import { createInterface, type Interface } from "node:readline";

/** The lines that are typed on the standard input, which is left alone until the first is asked for. */
export class Keyboard {
  private reader?: Interface;
  private typed: string[] = [];
  private ended = false;
  private wake = (): void => {};

  /** Nothing, once the input has ended. */
  async line(): Promise<string | undefined> {
    this.reader ??= createInterface({ input: process.stdin, terminal: false })
      .on("line", (line) => {
        this.typed.push(line);
        this.wake();
      })
      .on("close", () => this.end())
      .on("error", () => this.end());
    while (this.typed.length === 0 && !this.ended) {
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
    return this.typed.shift();
  }

  /** Drops the lines that nobody has asked for. */
  forget(): void {
    this.typed = [];
  }

  private end(): void {
    this.ended = true;
    this.wake();
  }
}
