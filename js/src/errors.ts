// The errors for a server's refusals.
import { runHttpRequest } from "@ag-ui/client";
import { lastValueFrom } from "rxjs";
import { Transient } from "./retry.js";

/** The error of `HttpAgent` for a response that is no stream, with what a gateway adds to it. */
export interface Refusal extends Error {
  status: number;
  payload: unknown;
  /**
   * - `thread_busy`: the run `runId` is live. Connect, and send the message when that run ends.
   * - `thread_changed`: the user has not seen a question, or turns that an edit would remove. Connect,
   *   and let the user decide again.
   * - `interrupt_answered`: see {@link AlreadyAnsweredError}.
   * - `interrupt_not_open`: the question is closed. Ask again.
   */
  code?: "thread_busy" | "thread_changed" | "interrupt_answered" | "interrupt_not_open" | (string & {});
  /** The run that is live, or that has answered. */
  runId?: string;
}

/**
 * Another run has answered the interrupt, so this one did not start. `connectAgent()` shows that run,
 * and ends in its `RUN_ERROR` if it failed. `runAgent({ resume, retryOf: error.runId })` then repeats it.
 */
export class AlreadyAnsweredError extends Error {
  override readonly name = "AlreadyAnsweredError";
  readonly status = 409;
  readonly code = "interrupt_answered";

  constructor(
    message: string,
    /** The run that answered first. */
    readonly runId: string,
    /** The response's body, as on any error of `HttpAgent`. */
    readonly payload: unknown,
  ) {
    super(message);
  }
}

export function mayPass({ status }: Response): boolean {
  return (status >= 500 && status !== 501) || status === 408 || status === 429;
}

export async function refusal(response: Response): Promise<unknown> {
  let error = (await lastValueFrom(runHttpRequest(async () => response)).catch((error: unknown) => error)) as Refusal;
  try {
    // The official client leaves a body of problem+json as text.
    const { code, runId } = JSON.parse(error.payload as string);
    if (code === "interrupt_answered") error = new AlreadyAnsweredError(error.message, runId, error.payload);
    else if (code) Object.assign(error, { code, runId });
  } catch {
    // It is not a gateway's.
  }
  return mayPass(response) ? new Transient(error) : error;
}
