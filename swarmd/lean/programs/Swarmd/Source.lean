import Swarmd.Constants

/-! Takes a file one command at a time, and finds the parts of each command. -/
namespace Swarmd
open Lean Elab

/-- A stretch of a file, in bytes of UTF-8. -/
structure Span where
  start : Nat
  stop : Nat
  deriving ToJson, BEq, Inhabited

def spanOf (stx : Syntax) : Span :=
  let start := (stx.getPos?.map (·.byteIdx)).getD 0
  { start, stop := (stx.getTailPos?.map (·.byteIdx)).getD start }

def Span.contains (outer inner : Span) : Bool := outer.start ≤ inner.start && inner.stop ≤ outer.stop

/-- Whether the syntax stands in the file, and was not made by a macro. -/
def isWritten (stx : Syntax) : Bool := stx.getHeadInfo matches .original ..

/-- One of Lean's errors, warnings or remarks. -/
structure Diagnostic where
  severity : String
  line : Nat
  column : Nat
  text : String
  deriving ToJson

def diagnostics (log : MessageLog) : IO (Array Diagnostic) :=
  log.toList.toArray.mapM fun message => do
    let severity := match message.severity with
      | .error => "error"
      | .warning => "warning"
      | .information => "information"
    return { severity, line := message.pos.line, column := message.pos.column, text := ← message.data.toString }

/-- A place in a file, between two commands, with all that Lean knows there. -/
structure Cursor where
  input : Parser.InputContext
  position : Parser.ModuleParserState
  state : Command.State
  said : Array Diagnostic

/-- The place after the file's header. `state` stands for whatever the header imports. -/
def Cursor.afterHeader (source : String) (state : Command.State) : IO (Syntax × Cursor) := do
  let input := Parser.mkInputContext source "<file>"
  let (header, position, messages) ← Parser.parseHeader input
  return (header, { input, position, state, said := ← diagnostics messages })

def Cursor.scope (cursor : Cursor) : Command.Scope := cursor.state.scopes.head!

def Cursor.hasErrors (cursor : Cursor) : Bool := cursor.said.any (·.severity == "error")

/-- Parses the next command, without running it. Gives nothing at the end of the file. -/
def Cursor.next (cursor : Cursor) : IO (Option Syntax × Cursor) := do
  let { opts := options, currNamespace, openDecls, .. } := cursor.scope
  let context := { env := cursor.state.env, options, currNamespace, openDecls }
  let (command, position, messages) := Parser.parseCommand cursor.input context cursor.position {}
  let cursor := { cursor with position, said := cursor.said ++ (← diagnostics messages) }
  return (if command.isOfKind ``Parser.Command.eoi then none else command, cursor)

def maxCommands := 2000

/-- Refuses a file with too many commands, by a quick count that runs none of them. -/
def Cursor.requireBearable (start : Cursor) (source : String) : IO Unit := do
  if source.utf8ByteSize < 2 * maxCommands then return
  let mut cursor := start
  for _ in [0:maxCommands + 1] do
    let (some _, next) ← cursor.next | return
    cursor := { next with said := #[] }
  refuse s!"it has more than {maxCommands} commands"

/-- Runs a command. The state then holds the information trees of that command alone. -/
def Cursor.run (cursor : Cursor) (command : Syntax) : IO Cursor := do
  let commandState := { cursor.state with messages := {}, infoState := { enabled := true } }
  let start : Frontend.State := { commandState, parserState := cursor.position, cmdPos := command.getPos?.getD 0 }
  let (_, after) ← (Frontend.elabCommandAtFrontend command).run { inputCtx := cursor.input } |>.run start
  let state := after.commandState
  return { cursor with state, said := cursor.said ++ (← diagnostics state.messages) }

/-! ### The parts of a command -/

/-- Every node of the tree, parents first. Where the parser found several readings, all of them. -/
partial def nodes (stx : Syntax) (found : Array Syntax := #[]) : Array Syntax :=
  stx.getArgs.foldl (fun found child => nodes child found) (found.push stx)

/-- The words and signs as they stand in the file. A doc comment counts as one. -/
partial def leaves (stx : Syntax) (found : Array Syntax := #[]) : Array Syntax :=
  if stx.isOfKind choiceKind then leaves stx[0] found
  else if stx.isOfKind hygieneInfoKind then found
  else if stx.isAtom || stx.isIdent || stx.isOfKind ``Parser.Command.docComment then found.push stx
  else stx.getArgs.foldl (fun found child => leaves child found) found

/-- What is written, whatever the layout and the comments. -/
def tokens (stx : Syntax) : Array String :=
  (leaves stx).filterMap fun
    | .atom _ word => some word
    | .ident _ _ name _ => some (toString name)
    | _ => none

def firstWord (stx : Syntax) : String := (tokens stx)[0]?.getD ""

/-- Splits `open A in set_option b c in theorem …` into its prefixes, each with its `in`, and the command proper. -/
partial def splitPrefixes (command : Syntax) (prefixes : Array Syntax := #[]) : Array Syntax × Syntax :=
  if command.isOfKind ``Parser.Command.in then
    splitPrefixes command[2] (prefixes.push (mkNullNode #[command[0], command[1]]))
  else if command.isOfKind choiceKind then splitPrefixes command[0] prefixes
  else (prefixes, command)

/-- A command of the form `MODIFIERS KEYWORD NAME SIGNATURE := VALUE`. Absent parts are missing syntax. -/
structure DeclarationParts where
  modifiers : Syntax
  /-- All that follows the modifiers. -/
  proper : Syntax
  id : Syntax
  signature : Syntax
  value : Syntax

/-- The declarations of a command: one, several in a `mutual` block, or none. Mathlib's `lemma` has the same form. -/
partial def declarationParts (command : Syntax) : Array DeclarationParts :=
  if command.isOfKind ``Parser.Command.mutual then command[1].getArgs.flatMap declarationParts
  else if command.isOfKind choiceKind then declarationParts command[0]
  else if command[0].isOfKind ``Parser.Command.declModifiers && command.getNumArgs == 2 then
    let children := command[1].getArgs.flatMap fun child => if child.isOfKind nullKind then child.getArgs else #[child]
    let part (kinds : List Name) := (children.find? (kinds.contains ·.getKind)).getD .missing
    open Parser.Command in
    #[{ modifiers := command[0], proper := command[1], id := part [``declId]
        signature := part [``declSig, ``optDeclSig]
        value := part [``declValSimple, ``declValEqns, ``whereStructInst] }]
  else #[]

/-- The full name that the declaration will have. It is anonymous where the author gave none. -/
def DeclarationParts.name (parts : DeclarationParts) (currNamespace : Name) : Name :=
  let written := parts.id[0].getId
  if written.isAnonymous then written
  else if (`_root_).isPrefixOf written then written.replacePrefix `_root_ .anonymous
  else currNamespace ++ written

def isSorry (stx : Syntax) : Bool :=
  [``Parser.Term.sorry, ``Parser.Tactic.tacticSorry, ``Parser.Tactic.tacticAdmit].contains stx.getKind

inductive Kind where
  | theorem
  | definition
  | instance
  /-- An inductive type or a structure. -/
  | type
  /-- It sets the scene for later commands of the same file, as `open` and `variable` do. -/
  | scope
  /-- It declares nothing, as `#check` and `example` do. -/
  | remark
  | other
  deriving ToJson, BEq

open Parser.Command in
def scopeKinds : List Name :=
  [``«namespace», ``«section», `Lean.Parser.Command.noncomputableSection, ``«end», ``«open», ``«universe»,
   ``«variable», ``«include», ``«omit», ``«set_option», ``«attribute», `Lean.Parser.commandSeal__,
   `Lean.Parser.commandUnseal__]

open Parser.Command in
def remarkKinds : List Name := [``moduleDoc, ``check, ``print, ``printAxioms]

def DeclarationParts.kind (parts : DeclarationParts) : Kind :=
  if parts.proper.isOfKind ``Parser.Command.instance then .instance
  else match firstWord parts.proper with
    | "theorem" | "lemma" => .theorem
    | "def" | "abbrev" => .definition
    | "inductive" | "structure" | "class" => .type
    | "example" => .remark
    | _ => .other

/-- The kind of a command that has no prefixes. -/
def kindOf (command : Syntax) : Kind :=
  let kinds := (declarationParts command).map (·.kind)
  let isAllDeclarations := !command.isOfKind ``Parser.Command.mutual || kinds.size == command[1].getNumArgs
  if scopeKinds.contains command.getKind then .scope
  else if remarkKinds.contains command.getKind then .remark
  else if !isAllDeclarations || kinds.contains .other then .other
  else ([Kind.type, .definition].find? kinds.contains).getD (kinds.getD 0 .other)

/-- The comments between the tokens of a file, each run of them with the blanks around it. -/
def commentsBetween (source : String) (parts : Array Syntax) : Array Span := Id.run do
  let bytes := source.toUTF8
  let isCode (stx : Syntax) := !stx.isOfKind ``Parser.Command.docComment
  let code := parts.filter (!·.isOfKind ``Parser.Command.moduleDoc) |>.flatMap leaves |>.filter isCode |>.map spanOf
  let mut comments := #[]
  let mut start := 0
  for token in code.push ⟨bytes.size, bytes.size⟩ do
    let mut isBlank := true
    for index in [start:token.start] do
      isBlank := isBlank && bytes[index]! ≤ 32
    unless isBlank do comments := comments.push ⟨start, token.start⟩
    start := max start token.stop
  return comments
