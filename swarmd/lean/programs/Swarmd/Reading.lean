import Swarmd.Outline
import Swarmd.ProofState
import Swarmd.Statement

/-! Runs a file, and says what it declares and what it leaves to be proved. -/
namespace Swarmd
open Lean Elab Meta

structure Hole where
  span : Span
  isTerm : Bool
  /-- The name of the declaration that it is in. -/
  declaration : String
  goal : String
  /-- Each variable and hypothesis, as `name : type`. -/
  context : Array String
  deriving ToJson, BEq

/-- A theorem whose own proof has a `sorry`. -/
structure OpenTheorem where
  name : String
  /-- Why no proof of its statement could be sound. -/
  flaw : Option String
  likeness : String
  definitions : Array Definition
  influences : Array Influence
  deriving ToJson

structure Reading where
  outline : Outline
  holes : Array Hole := #[]
  theorems : Array OpenTheorem := #[]
  autoBound : Array String := #[]
  /-- Every constant that the file declares, Lean's generated ones too. -/
  constants : Array String := #[]
  deriving ToJson

def maxHoles := 1000

def ownConstants (env : Environment) : Table :=
  env.toKernelEnv.constants.foldStage2 (fun table name info => table.insert name info) {}

def describeHole (place : Place) : IO Hole := place.state.run do
  let { span, isTerm, state } := place
  let context ← (← visibleLocals).mapM fun each => do
    return s!"{each.userName.eraseMacroScopes} : {← printed each.type}"
  let declaration := (state.context.parentDecl?.map (toString ∘ writtenName)).getD ""
  return { span, isTerm, declaration, goal := ← printed state.target, context }

/-- Whether the theorem's own proof has a `sorry`, and not merely another theorem that it uses. -/
def hasOwnSorry (own : Table) (name : Name) : Bool :=
  let isPart (part : Name) := isAuxiliary part || name.isPrefixOf part
  let next part := if isPart part then (own[part]?.map fun info => constantsIn (body? info).toList).getD [] else []
  (reach next [name]).contains ``sorryAx

def describeTheorem (own : Table) (kinds : List SyntaxNodeKind) (info : ConstantInfo) : MetaM OpenTheorem := do
  let env ← getEnv
  let stated := constantsIn [info.type]
  let reached := reachedBy env info.type
  let flaw ← if ← seemsSound stated then pure none
    else pure (flawIn env.find? (moduleOf env) (dependencies env.find? (fun _ => false) stated))
  return {
    name := toString (writtenName info.name), flaw, likeness := likeness own info.name
    definitions := ← reached.filterMapM describeDefinition
    influences := registeredInfluences env reached ++ (notationInfluences env kinds).toArray }

/-- A command that has been run, with Lean's record of what each part of it meant. -/
structure Ran extends Parsed where
  trees : List InfoTree

/-- The kinds of syntax that the command is written in, with those that its macros expand to. -/
def Ran.kinds (ran : Ran) : Array SyntaxNodeKind :=
  let expanded := ran.trees.toArray.flatMap (InfoTree.foldInfo (init := #[]) fun _ info found => found.push info.stx)
  (nodes ran.stx ++ expanded).map (·.getKind)

def findHoles (commands : Array Ran) : IO (Array (Hole × ProofState)) := do
  let mut found := #[]
  for ran in commands do
    for place in ran.trees.toArray.flatMap sorriesIn do
      if found.size == maxHoles then refuse s!"it has more than {maxHoles} uses of `sorry`"
      let hole ← describeHole place
      -- Lean may come to one place twice.
      unless found.any (·.1 == hole) do found := found.push (hole, ← place.state.withoutItself ran.before.env)
  return found

def findOpenTheorems (commands : Array Ran) (final : Cursor) (own : Table) : IO (Array OpenTheorem) := do
  let { env, ngen, .. } := final.state
  let names := (commands.filter (kindOf ·.proper == .theorem)).flatMap (·.names)
  let theorems := names.filterMap fun name => own[name]? <|> own[mkPrivateName env name]?
  let kinds := (Std.HashSet.ofArray (commands.flatMap (·.kinds))).toList
  let context : ContextInfo := { env, ngen, fileMap := final.input.fileMap, options := final.scope.opts }
  context.runMetaM {} <| (theorems.filter (hasOwnSorry own ·.name)).mapM (describeTheorem own kinds)

/-- Runs the file, and gives its header, its commands and the place at its end. -/
def runFile (imported : Command.State) (loaded : Syntax) (source : String) : IO (Syntax × Array Ran × Cursor) := do
  let (header, start) ← Cursor.afterHeader source imported
  start.requireBearable source
  unless start.hasErrors do requireHeader header loaded
  return (header, ← parseAll start fun cursor parsed => do
    let cursor ← cursor.run parsed.stx
    return (cursor, { parsed with trees := cursor.state.infoState.trees.toList : Ran }))

/-- Runs the file. Also gives the proof state at each hole. A file with errors gets only its outline. -/
def read (imported : Command.State) (loaded : Syntax) (source : String) : IO (Reading × Array ProofState) := do
  let (header, commands, final) ← runFile imported loaded source
  let worst := if final.hasErrors then "error" else "warning"
  let outline : Outline := {
    commands := commands.map (describeCommand ·.toParsed)
    comments := commentsBetween source (#[header] ++ commands.map (·.stx))
    diagnostics := (final.said.filter (·.severity == worst)).extract 0 200 }
  if final.hasErrors then return ({ outline }, #[])
  let own := ownConstants final.state.env
  let (holes, states) := (← findHoles commands).unzip
  let reading : Reading := {
    outline, holes
    theorems := ← findOpenTheorems commands final own
    autoBound := (commands.toList.flatMap fun ran => autoBoundNames ran.stx ran.trees).eraseDups.toArray.map toString
    constants := own.keys.toArray.map toString }
  return (reading, states)
