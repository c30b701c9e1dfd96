import Swarmd.Attempts
import Swarmd.Drafts
import Swarmd.GoalView
import Swarmd.Search
import Swarmd.Sessions

/-!
Reads Lean files for the daemon, and tries tactics on their goals. It gives no verdict on a proof.

The arguments are the header that all of its files have, and then Lean's options as `name=value`. It loads the header
once, and serves each session in a process of its own. `Swarmd.Channel` has the form of requests and replies.
-/
namespace Swarmd
open Lean Elab

inductive Question where
  /-- Those of these modules that the header does not import already, directly or not. -/
  | notImported (modules : Array String)
  /-- Parses a provider's text beside its goal file, without running it. -/
  | outline (module goal source : String) (home : Option String) (allowsTypes : Bool)
  /-- Runs a file, and keeps the proof state at each of its holes. -/
  | read (module source : String)
  /-- Runs a file that may have errors, keeps the state at each hole likewise, and says where it can be cut. -/
  | dissect (module source : String)
  /-- Gives the number of the state at a hole of the last file that was run, or of its negation. -/
  | choose (hole : Nat) (negated : Bool)
  | view (state : Nat)
  | typeOf (state : Nat) (name : String)
  | attempt (state : Nat) (trial : Trial)
  /-- Finds declarations, reading the query where the last file that was run ends. -/
  | search (query : String)
  /-- The names of the theorems that are spelt most like this. -/
  | namesLike (name : String)
  /-- Ends the session like `finish`, and has the next ones start with the index of `exact?`. -/
  | index
  | finish
  deriving FromJson

structure Request where
  question : Question
  milliseconds : Nat
  deriving FromJson

/-- The header that this process has loaded. -/
structure Loaded where
  header : Syntax
  env : Environment
  options : Options

/-- Lean's state at the start of a module. Private names contain the module's. -/
def Loaded.start (loaded : Loaded) (module : String) : Command.State :=
  Command.mkState (loaded.env.setMainModule module.toName) {} loaded.options

def load (source : String) (settings : List String) : IO Loaded := do
  useSearchPath
  unsafe enableInitializersExecution
  let input := Parser.mkInputContext source "<header>"
  let (header, _, messages) ← Parser.parseHeader input
  let (env, messages) ← processHeader header {} messages input (leakEnv := true)
  if let some error := (← diagnostics messages).find? (·.severity == "error") then refuse error.text
  let given := settings.foldl (init := ({} : Options)) fun options setting =>
    let parts := setting.splitOn "="
    options.set parts.head!.toName ("=".intercalate parts.tail)
  -- Only now are the options known that the imports declare.
  return { header, env, options := ← Language.Lean.reparseOptions given }

structure Session where
  holes : Array ProofState := #[]
  states : Array ProofState := #[]
  final : Option Command.State := none

def answer (loaded : Loaded) (session : IO.Ref Session) (question : Question) : IO Json := do
  let numbered (number : Nat) : IO ProofState := do (← session.get).states[number]?.getDM (refuse "there is no such goal")
  let keep (state : ProofState) : IO Nat :=
    session.modifyGet fun session => (session.states.size, { session with states := session.states.push state })
  let atTheEnd : IO Command.State := return (← session.get).final.getD (loaded.start "Search")
  match question with
  | .notImported modules =>
    return toJson (modules.filter fun module => (loaded.env.getModuleIdx? module.toName).isNone)
  | .outline module goal source home allowsTypes =>
    return toJson (← outline (loaded.start module) loaded.header goal source home allowsTypes)
  | .read module source =>
    let (reading, holes) ← read (loaded.start module) loaded.header source
    session.modify ({ · with holes })
    return toJson reading
  | .dissect module source =>
    let (draft, holes, final) ← dissect (loaded.start module) loaded.header source
    session.modify ({ · with holes, final })
    return toJson draft
  | .choose hole negated =>
    let some state := (← session.get).holes[hole]? | refuse "there is no such `sorry`"
    toJson <$> keep (← if negated then state.negated else pure state)
  | .view state =>
    let state ← numbered state
    return toJson (← state.run (viewGoal state.target))
  | .typeOf state name =>
    return toJson (← (← numbered state).run do (toTree (← getConstInfo name.toName).type).run' {})
  | .attempt state trial => return toJson (← (← numbered state).attempt trial keep)
  | .search query => return toJson (← search (← atTheEnd) query)
  | .namesLike name => return toJson (namesLike (← atTheEnd).env name)
  | .index | .finish => return .null

def runSession (channel : Channel) (loaded : Loaded) : IO Ending := do
  let session ← IO.mkRef {}
  let deadline ← IO.mkRef none
  let mut isWatched := false
  channel.send "ready" .null
  while true do
    let some request ← channel.receive Request | break
    if request.question matches .finish then return .finished
    if request.question matches .index then return .wantsIndex
    -- Not before the first request, so that a session that waits for one costs no time.
    unless isWatched do enforce deadline
    isWatched := true
    let result ← within deadline request.milliseconds (answer loaded session request.question).toBaseIO
    channel.reply (MonadExcept.ofExcept result)
  return .channelClosed

/-- Lean builds the index when it is first asked, and each part of it when that is. These are the largest parts. -/
def buildIndex (loaded : Loaded) (header : String) : IO Unit := do
  let goals := ["a + b = b + a", "a ≤ a + b", "a < a + 1", "a < b ↔ a + 1 ≤ b", "a ∣ a * b"]
  let examples := goals.map (s!"\nexample (a b : Nat) : {·} := by exact?")
  discard <| runFile (loaded.start "Index") loaded.header (header ++ String.join examples)

def serve (arguments : List String) : IO Unit := do
  let channel ← Channel.open
  let loaded ← try load arguments.head! arguments.tail catch error => return ← channel.send "error" (toString error)
  inSessions channel (runSession channel loaded) (buildIndex loaded arguments.head!)

end Swarmd

def main : List String → IO Unit := Swarmd.serve
