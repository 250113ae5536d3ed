package config

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// HCL has no limits of its own: nesting overflows its stack, and a long string or a vast number keeps it busy for minutes.
const (
	maxDepth  = 16
	maxString = 16 << 10
)

var modestNumber = regexp.MustCompile(`^[\d.]{1,40}([eE][+-]?\d{1,2})?$`)

var (
	opening = []hclsyntax.TokenType{
		hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc, hclsyntax.TokenTemplateInterp,
	}
	closing = []hclsyntax.TokenType{
		hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCQuote, hclsyntax.TokenCHeredoc, hclsyntax.TokenTemplateSeqEnd,
	}
	// plain are the other tokens that settings need. The rest belong to HCL's operators, functions and loops.
	plain = []hclsyntax.TokenType{
		hclsyntax.TokenIdent, hclsyntax.TokenEqual, hclsyntax.TokenNumberLit, hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit,
		hclsyntax.TokenComma, hclsyntax.TokenDot, hclsyntax.TokenComment, hclsyntax.TokenNewline, hclsyntax.TokenEOF,
	}
)

// parseSyntax parses source unless it goes past the limits, and otherwise returns the first thing wrong with it.
func parseSyntax(source []byte) (*hclsyntax.Body, *hcl.Diagnostic) {
	tokens, diags := hclsyntax.LexConfig(source, "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags[0]
	}
	if diag := checkTokens(tokens); diag != nil {
		return nil, diag
	}
	parsed, diags := hclsyntax.ParseConfig(source, "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags[0]
	}
	return parsed.Body.(*hclsyntax.Body), nil
}

func checkTokens(tokens hclsyntax.Tokens) *hcl.Diagnostic {
	var open []hclsyntax.Token
	for _, token := range tokens {
		refuse := func(summary, detail string) *hcl.Diagnostic {
			return &hcl.Diagnostic{Summary: summary, Detail: detail, Subject: token.Range.Ptr()}
		}
		last := len(open) - 1
		inString := last >= 0 && (open[last].Type == hclsyntax.TokenOQuote || open[last].Type == hclsyntax.TokenOHeredoc)
		switch {
		case inString && token.Range.Start.Byte-open[last].Range.End.Byte > maxString:
			return refuse("String too long", fmt.Sprintf("The limit is %d KiB.", maxString>>10))
		case slices.Contains(opening, token.Type):
			if open = append(open, token); len(open) > maxDepth {
				return refuse("Nested too deeply", fmt.Sprintf("The limit is %d levels of brackets, braces and quotes.", maxDepth))
			}
		case slices.Contains(closing, token.Type):
			if last >= 0 && open[last].Type == opening[slices.Index(closing, token.Type)] {
				open = open[:last]
			}
		case token.Type == hclsyntax.TokenTemplateControl:
			return refuse("Invalid directive", "Write %%{ for a literal %{.")
		case !slices.Contains(plain, token.Type):
			return refuse("Invalid expression", "")
		case token.Type == hclsyntax.TokenNumberLit && !modestNumber.Match(token.Bytes):
			return refuse("Number out of range", "The limit is 40 digits, and two in an exponent; text goes in double quotes.")
		}
	}
	return nil
}
