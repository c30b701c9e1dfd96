import Swarmd.Channel

/-!
Gives each session a process of its own, which starts with the imports already loaded.

Importing Mathlib takes seconds, and copying a process takes milliseconds. So the process that has imported only
makes copies of itself, one at a time, and never reads a request. Whatever a file does to its copy ends with that
copy, and one that hangs can be ended at no cost to the next.

Lean has no binding for these system calls. They are declared as functions, and called through `IO.lazyPure`, because
the way in which Lean calls a foreign action has changed between releases.
-/
namespace Swarmd
open Lean

@[never_extract, extern c inline "({ extern int fork(void); (uint32_t) fork(); })"]
private opaque fork (_ : Unit) : UInt32

@[never_extract, extern c inline "({ extern int waitpid(int, int *, int); int s = 0; waitpid(#1, &s, 0); (uint32_t) s; })"]
private opaque waitStatus (child : UInt32) : UInt32

@[never_extract, extern c inline "({ extern void _exit(int); _exit(#1); (uint32_t) 0; })"]
private opaque exitAtOnce (code : UInt32) : UInt32

/-- A copy has none of its parent's threads, so it needs a new pool of them. -/
@[never_extract, extern c inline "({ lean_init_task_manager(); (uint32_t) 0; })"]
private opaque newThreadPool (_ : Unit) : UInt32

/-- How a session ends, as the exit code of its process. -/
inductive Ending where
  | finished
  /-- It asks that the index of `exact?` be built before the next copy is made, so that every copy has it. -/
  | wantsIndex
  | outOfTime
  | channelClosed

def Ending.code : Ending → UInt32
  | .finished => 0
  | .wantsIndex => 123
  | .outOfTime => 124
  | .channelClosed => 125

def Ending.exit (ending : Ending) : IO Unit := discard <| IO.lazyPure fun _ => exitAtOnce ending.code

/-- The code that a shell would report for this wait status. -/
def exitCode (status : UInt32) : UInt32 :=
  let signal := status &&& 127
  if signal == 0 then status >>> 8 else 128 + signal

/-- Runs one session after another until the channel closes, and reports the exit code of each. -/
def inSessions (channel : Channel) (session : IO Ending) (buildIndex : IO Unit) : IO Unit := do
  while true do
    let child ← IO.lazyPure fork
    if child == 0 then
      discard <| IO.lazyPure newThreadPool
      (← session).exit
    if child == 0 - 1 then refuse "the host has no room for another process"
    let code := exitCode (← IO.lazyPure fun _ => waitStatus child)
    if code == Ending.channelClosed.code then break
    if code == Ending.wantsIndex.code then buildIndex
    channel.send "ended" (toJson code.toNat)

/-- Ends the session once the deadline, in milliseconds on the monotonic clock, has passed. Heartbeats bound no time. -/
def enforce (deadline : IO.Ref (Option Nat)) : IO Unit :=
  discard <| IO.asTask (prio := .dedicated) do
    while true do
      IO.sleep 20
      let now ← IO.monoMsNow
      if (← deadline.get).any (· < now) then Ending.outOfTime.exit

/-- Runs the action under a deadline that is being enforced. If this returns, the session is not about to be ended. -/
def within (deadline : IO.Ref (Option Nat)) (milliseconds : Nat) (action : IO α) : IO α := do
  let limit := (← IO.monoMsNow) + milliseconds
  deadline.set (some limit)
  let result ← action
  deadline.set none
  -- The enforcer may have seen the deadline just before it was lifted.
  if limit < (← IO.monoMsNow) then Ending.outOfTime.exit
  return result
