import Lean

/-!
How the checker and the reader talk to the daemon: one line of JSON for each request, and one for each reply.

A reply is `{"ok": VALUE}` or `{"error": REASON}`. Anything else that the program prints goes to standard error.
-/
namespace Swarmd
open Lean

/-- Ends the current request with this reason. -/
def refuse (reason : String) : IO α := throw (IO.userError reason)

structure Channel where
  input : IO.FS.Stream
  output : IO.FS.Stream

/-- Takes standard output for replies alone. -/
def Channel.open : IO Channel := do
  return { input := ← IO.getStdin, output := ← IO.setStdout (← IO.getStderr) }

/-- Writes one message, on a line of its own even after a line that was cut short. -/
def Channel.send (channel : Channel) (key : String) (value : Json) : IO Unit := do
  channel.output.putStrLn ("\n" ++ (Json.mkObj [(key, value)]).compress)
  channel.output.flush

/-- Gives the next request, or nothing once the daemon has closed the channel. -/
def Channel.receive (channel : Channel) (Request : Type) [FromJson Request] : IO (Option Request) := do
  let line ← channel.input.getLine
  if line.isEmpty then return none
  IO.ofExcept (Json.parse line >>= fromJson?)

/-- Sends what the action gives, or the reason why it failed. -/
def Channel.reply (channel : Channel) (action : IO Json) : IO Unit := do
  match ← action.toBaseIO with
  | .ok value => channel.send "ok" value
  | .error error => channel.send "error" (toString error)

/-- Makes `import` look where the daemon says, and nowhere else. -/
def useSearchPath : IO Unit := do
  let some folders ← IO.getEnv "LEAN_PATH" | refuse "LEAN_PATH is not set"
  searchPathRef.set (System.SearchPath.parse folders)
