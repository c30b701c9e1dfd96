import Swarmd.Source

/-!
What a provider may write: theorems, plain definitions, and commands whose effect ends with the module.

Commands, modifiers, attributes, options and tactic settings are each held to a list of what is allowed. Inside them
stand the terms and tactics of the imports, which are trusted and too many to list. Those are judged by their form,
and by whether the constants that they name are of use only in a metaprogram.

Every objection says what to write instead, since it goes into the next prompt.
-/
namespace Swarmd
open Lean

structure Objection where
  /-- Where the syntax starts, in bytes. -/
  offset : Nat
  line : Nat
  text : String
  deriving ToJson

/-- What the rules need to know of the file. -/
structure Setting where
  env : Environment
  /-- Every namespace that is open anywhere in it. -/
  namespaces : Array Name
  /-- Names that the goal file uses itself, so that a goal about `IO` can be proved. -/
  goalNames : NameSet
  allowsTypes : Bool

/-- Syntax that is refused, and why. -/
abbrev Findings := Array (Syntax × String)

def listed (words : List String) : String := ", ".intercalate (words.map (s!"`{·}`"))

/-! ### Options and attributes -/

def allowedOptions : List Name :=
  [`maxRecDepth, `maxHeartbeats, `synthInstance, `maxSynthPendingDepth, `exponentiation, `linter, `pp, `backward,
   `tactic.hygienic, `grind.warning, `mvcgen.warning]

def judgeOption (stx : Syntax) : Option String :=
  let words := tokens stx
  let option := (words[1]?.getD "").toName
  if [`autoImplicit, `relaxedAutoImplicit].contains option then
    if words[2]? == some "false" then none else "auto-bound names may not be switched on; bind each variable yourself"
  else if allowedOptions.any (·.isPrefixOf option) then none
  else s!"the option `{option}` may not be set; leave it out. These may: {listed (allowedOptions.map toString)}"

/-- These concern only the definition that has them. -/
def ownAttributes : List String := ["reducible", "irreducible", "semireducible", "inline", "expose"]

def localAttributes : List String :=
  ownAttributes ++ ["simp", "instance", "grind", "ext", "congr", "gcongr", "norm_cast", "push_cast", "aesop", "refl",
    "symm", "trans", "mono", "bound", "fun_prop", "elab_as_elim", "induction_eliminator", "cases_eliminator"]

def judgeAttribute (stx : Syntax) (isOnOwnDeclaration : Bool) : Option String :=
  let name := firstWord stx[1]
  let isLocal := firstWord stx[0] == "local"
  if isLocal && localAttributes.contains name || isOnOwnDeclaration && ownAttributes.contains name then none
  else if localAttributes.contains name then
    s!"the attribute `{name}` would outlive the module; write `local {name}`, or pass the lemma to the tactic"
  else s!"the attribute `{name}` is not allowed; leave it out"

/-! ### Terms and tactics -/

def lastPart : Name → String
  | .str _ last => last
  | _ => ""

/-- Lean evaluates a tactic's settings, and some of them hold functions. So they must be written as plain data. -/
partial def isPlainData (stx : Syntax) : Bool :=
  let isPlainForm := open Parser.Term in
    [nullKind, groupKind, choiceKind, hygieneInfoKind, numLitKind, strLitKind, scientificLitKind, ``dotIdent, ``paren,
     `Lean.Parser.Term.hygienicLParen, ``optEllipsis, ``«term[_]», ``«term{}», ``«term_^_», ``«term_*_»
    ].contains stx.getKind || (lastPart stx.getKind).startsWith "structInst"
  let isConstructor := stx.isOfKind ``Parser.Term.app && stx[0].isOfKind ``Parser.Term.dotIdent
  stx.isAtom || stx.isIdent || (isPlainForm || isConstructor) && stx.getArgs.all isPlainData

def isSetting (stx : Syntax) : Bool :=
  lastPart stx.getKind == "valConfigItem" || stx.getArgs.any (·.getAtomVal.endsWith "config")

def isDoBlock (stx : Syntax) : Bool :=
  stx.isOfKind ``Parser.Term.doSeqIndent || stx.isOfKind ``Parser.Term.doSeqBracketed

/-- Whether the node takes a block of code for itself, as `run_tac` does, and is not a part of an ordinary `do`. -/
def takesCode (stx : Syntax) : Bool :=
  let isPartOfDo := [nullKind, groupKind].contains stx.getKind || (`Lean.Parser.Term).isPrefixOf stx.getKind
  !isPartOfDo && stx.getArgs.any isDoBlock

def isQuotation (stx : Syntax) : Bool :=
  stx.isQuot || stx.isOfKind ``Parser.Term.dynamicQuot

/-- By Lean's custom, `#word` asks something of the system and `word%` is an elaborator's special form. -/
def isSpecialWord (word : String) : Bool :=
  let isQuery := word.startsWith "#" && word.length > 2 && !word.endsWith "["
  let isCommentText := word.endsWith "-/"  -- which may start with a Markdown heading
  (isQuery || word.endsWith "%" && word.length > 2) && !isCommentText && !["type_of%", "exact?%"].contains word

/-- The forms that leave the kernel or reach the host, and have nothing else in common. -/
def nativeForms : List String :=
  ["native_decide", "bv_decide", "bv_decide?", "bv_check", "from_lrat", "include_str", "unsafe", "sleep", "dbg_trace",
   "idbg", "polyrith", "plausible", "slim_check"]

def judgeNode (stx : Syntax) : Option String :=
  let word := stx[0].getAtomVal
  let runsCode (word : String) :=
    s!"`{word}` runs code when the module is built; use ordinary tactics, or `decide +kernel` for a computation"
  if stx.isOfKind ``Parser.Term.set_option || stx.isOfKind ``Parser.Tactic.set_option || word == "set_option" then
    judgeOption stx
  else if stx.isOfKind ``Parser.Term.attrInstance then judgeAttribute stx (isOnOwnDeclaration := true)
  else if isQuotation stx then "quoted syntax belongs in a metaprogram; write the proof itself"
  else if stx.isOfKind `Lean.Parser.Command.versoCommentBody then "a doc comment runs code here; write `--` comments"
  else if takesCode stx || nativeForms.contains word || isSpecialWord word then runsCode (firstWord stx)
  else if (isSetting stx || lastPart stx.getKind == "posConfigItem") && (tokens stx).contains "native" then
    runsCode "+native"
  else if isSetting stx && !stx.getArgs.all isPlainData then
    "a tactic's settings are run as code; give them only numbers, `true`, `false` and constructors"
  else none

/-- The constants that an identifier could mean, under any of the open namespaces. -/
def Setting.meanings (setting : Setting) (written : Name) : List Name :=
  let written := written.replacePrefix `_root_ .anonymous
  -- `a.b.c` may be the field `c` of the constant `a.b`.
  let heads := (List.range written.getNumParts).map fun n => n.repeat Name.getPrefix written
  let names := heads.flatMap fun head => setting.namespaces.toList.map (· ++ head)
  names.flatMap fun name => name :: getAliases setting.env name false

/-- The identifiers in the tree, apart from bare arguments of `simp`, which may name its built-in procedures. -/
partial def identifiers (stx : Syntax) (found : Array Syntax := #[]) : Array Syntax :=
  let isSimpArgument := stx.isOfKind ``Parser.Tactic.simpLemma || stx.isOfKind ``Parser.Tactic.simpErase
  if stx.isIdent then found.push stx
  else if isSimpArgument && stx.getArgs.back!.isIdent then found
  else stx.getArgs.foldl (fun found child => identifiers child found) found

def judgeNames (setting : Setting) (stx : Syntax) : Findings := Id.run do
  let mut firstUses : Std.HashMap Name Syntax := {}
  for use in identifiers stx do
    unless setting.goalNames.contains use.getId do firstUses := firstUses.insertIfNew use.getId use
  let isMeta (names : List Name) := anyIsMeta setting.env.find? (names.flatMap setting.meanings)
  unless isMeta firstUses.keys do return #[]
  let some (name, use) := firstUses.toList.find? (isMeta [·.1]) | return #[]
  return #[(use, s!"`{name}` is for metaprograms, which are not allowed; write the proof with existing tactics")]

/-- Judges everything inside a part of a command. -/
def judgeNested (setting : Setting) (stx : Syntax) : Findings :=
  (nodes stx).filterMap (fun node => (judgeNode node).map (node, ·)) ++ judgeNames setting stx

/-! ### Commands -/

def judgeModifiers (setting : Setting) (modifiers : Syntax) : Findings :=
  let allowed := ["private", "public", "protected", "noncomputable", "nonrec"]
  let keywords := mkNullNode (modifiers.getArgs.extract 2 modifiers.getNumArgs)
  match (tokens keywords).find? (!allowed.contains ·) with
  | some word => #[(keywords, s!"`{word}` is not allowed; write a plain definition that Lean can see to terminate")]
  | none => judgeNested setting modifiers

def notAllowed (word : String) : String :=
  s!"`{word}` is not allowed here; add only theorems and plain definitions, and write out any notation or macro in full"

/-- Judges what sort of thing is declared, but not its contents. -/
def judgeDeclared (setting : Setting) (parts : DeclarationParts) : Option String :=
  match parts.kind with
  | .theorem | .remark => none
  | .definition =>
    if !setting.allowsTypes && parts.proper.getArgs.back!.getArgs.any (·.getAtomVal == "deriving") then
      "`deriving` makes instances that would outlive the module; write `local instance`"
    else none
  | .instance =>
    if firstWord parts.proper == "local" then none
    else "an instance would change every module that imports this one; write `local instance`, or `have` in the proof"
  | .type =>
    if setting.allowsTypes then none
    else "a new inductive type is not allowed; use existing types, and repeat the goal's own exactly as they are"
  | _ => notAllowed (firstWord parts.proper)

/-- Judges a command that declares nothing. -/
def judgeOther (setting : Setting) (command : Syntax) : Findings :=
  let contents := mkNullNode (command.getArgs.extract 1 command.getNumArgs)
  if command.isOfKind ``Parser.Command.attribute then
    let added := command[2].getSepArgs.filter (·.isOfKind ``Parser.Term.attrInstance)
    added.filterMap (fun each => (judgeAttribute each false).map (each, ·)) ++ judgeNested setting contents
  else if command.isOfKind ``Parser.Command.section && (tokens command[0]).contains "meta" then
    #[(command, notAllowed "meta section")]
  else match kindOf command with
    | .scope => judgeNested setting command
    | .remark => judgeNested setting contents
    | _ => #[(command, notAllowed (firstWord command))]

/--
Judges one command. `original` is the goal file's command of the same name, if there is one: whatever is copied from
it is the maintainer's own text, and passes.
-/
def judgeCommand (setting : Setting) (command : Syntax) (original : Syntax) : Findings := Id.run do
  let (prefixes, proper) := splitPrefixes command
  let (originalPrefixes, originalProper) := splitPrefixes original
  let originalParts := (declarationParts originalProper).flatMap fun parts => #[parts.modifiers, parts.signature]
  let copies := (originalPrefixes ++ originalParts).map tokens
  let isNew (part : Syntax) := !copies.contains (tokens part)
  let mut findings := #[]
  for each in prefixes.filter isNew do
    findings := findings ++ if kindOf each[0] == .scope && firstWord each != "end" then judgeOther setting each[0]
      else #[(each, notAllowed s!"{firstWord each} … in")]
  let declarations := declarationParts proper
  if declarations.isEmpty || kindOf proper == .other && proper.isOfKind ``Parser.Command.mutual then
    return findings ++ judgeOther setting proper
  for parts in declarations do
    if let some text := judgeDeclared setting parts then findings := findings.push (parts.proper, text)
    if isNew parts.modifiers then findings := findings ++ judgeModifiers setting parts.modifiers
    let isCopied (part : Syntax) := part.getKind == parts.signature.getKind && !isNew part
    findings := findings ++ judgeNested setting (mkNullNode (parts.proper.getArgs.filter (!isCopied ·)))
  return findings

/-- Every namespace that these commands might open, by `open`, by `namespace` or by a declaration's dotted name. -/
def openedNamespaces (env : Environment) (commands : Array Syntax) : Array Name := Id.run do
  let opens (stx : Syntax) :=
    (lastPart stx.getKind).startsWith "open" && stx.getKind.getPrefix == `Lean.Parser.Command &&
      !stx.isOfKind ``Parser.Command.open ||
    stx.isOfKind ``Parser.Command.namespace || stx.isOfKind ``Parser.Command.declId
  let mut opened := #[Name.anonymous]
  for use in commands.flatMap nodes |>.filter opens |>.flatMap identifiers do
    let written := use.getId.replacePrefix `_root_ .anonymous
    for outer in opened do
      let mut name := outer
      for part in written.components do
        name := name ++ part
        if env.isNamespace name && !opened.contains name then opened := opened.push name
  return opened
