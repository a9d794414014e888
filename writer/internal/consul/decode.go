package consul

import (
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall/rollcall/writer/connect"
)

// lenient allows equal keys, which Consul's encoder can make of bytes that are not UTF-8.
var lenient = jsontext.AllowDuplicateNames(true)

func decode(answer connect.Answer, out any) error { return json.Unmarshal(answer.Body, out, lenient) }

func decodeFrom(body io.Reader, out any) error { return json.UnmarshalRead(body, out, lenient) }

// each decodes a JSON array, or null, without keeping it. The next element overwrites the one that visit was given.
type each[T any] struct{ visit func(*T) }

func (e *each[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		return json.UnmarshalDecode(decoder, new([]T))
	}
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for element := new(T); decoder.PeekKind() != ']'; *element = *new(T) {
		if err := json.UnmarshalDecode(decoder, element); err != nil {
			return err
		}
		e.visit(element)
	}
	_, err := decoder.ReadToken()
	return err
}
