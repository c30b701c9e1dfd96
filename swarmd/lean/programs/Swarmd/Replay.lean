import Swarmd.Constants

/-!
Sends a module's constants through the kernel again, each after those that it uses.

Lean has a replay of its own, but in several releases it refuses nested inductive types, and panics when two modules
have a private name in common. This one uses the kernel's environment alone, which has neither trouble.
-/
namespace Swarmd
open Lean

/-- The kernel's check, with no limit of its own. Newer toolchains take one more limit than older ones. -/
def addToKernel : Kernel.Environment → Declaration → Except Kernel.Exception Kernel.Environment := by
  first
  | exact fun env declaration => env.addDeclCore 0 0 declaration none
  | exact fun env declaration => env.addDeclCore 0 declaration none

/-- The declaration that makes this constant. For an inductive type it makes the constructors and recursors too. -/
def declarationOf (table : Table) : ConstantInfo → IO (Option Declaration)
  | .defnInfo info => return some (.defnDecl info)
  | .thmInfo info => return some (.thmDecl info)
  | .opaqueInfo info => return some (.opaqueDecl info)
  | .axiomInfo info => return some (.axiomDecl info)
  | .inductInfo info => do
    let types ← info.all.mapM fun name => do
      let type ← part name
      let ctors ← (constructors type).mapM fun name => do
        return { name, type := (← part name).type : Constructor }
      return { name, type := type.type, ctors : InductiveType }
    return some (.inductDecl info.levelParams info.numParams types false)
  | _ => return none
where
  part (name : Name) : IO ConstantInfo := table[name]?.getDM (refuse s!"`{name}` is missing")

/-- The inductive types that must be declared for this constant to exist. -/
def declaredWith : ConstantInfo → List Name
  | .inductInfo info => info.all
  | .ctorInfo info => [info.induct]
  | .recInfo info => info.all
  | _ => []

structure Replayed where
  env : Kernel.Environment
  visited : NameSet := {}

partial def replayConstant (table : Table) (name : Name) : StateT Replayed IO Unit := do
  let some info := table[name]? | return
  if (← get).visited.contains name || info.isUnsafe || info.isPartial then return
  let some declaration ← declarationOf table info | do
    modify fun state => { state with visited := state.visited.insert name }
    (declaredWith info).forM (replayConstant table)
  let types := (name :: declaredWith info).filterMap (table[·]?)
  let members := types ++ (types.flatMap constructors).filterMap (table[·]?)
  modify fun state => { state with visited := members.foldl (·.insert ·.name) state.visited }
  (members.flatMap mentions).forM (replayConstant table)
  match addToKernel (← get).env declaration with
  | .ok env => modify ({ · with env })
  | .error error => refuse s!"the kernel rejects `{writtenName name}`: {← (error.toMessageData {}).toString}"

/--
Adds a module to the environment. Modules may repeat a generated theorem, and nothing else.

Unsafe constants are passed over, and the kernel makes its own constructors and recursors. So later questions must be
put to the result, and not to `table`.
-/
def replay (env : Kernel.Environment) (table : Table) : IO Kernel.Environment := do
  let mut fresh := table
  for (name, info) in table do
    if let some old := env.find? name then
      unless isTheorem old && isTheorem info && old.type == info.type do
        refuse s!"`{name}` is already declared by an import"
      fresh := fresh.erase name
  let (_, replayed) ← (fresh.keys.forM (replayConstant fresh)).run { env }
  return replayed.env
