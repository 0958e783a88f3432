/** The exit codes. A signal gives 128 plus its number, as in a shell. */
export const EXIT = { completed: 0, failed: 1, blocked: 1, misuse: 2, partial: 3, waiting: 4 } as const;
