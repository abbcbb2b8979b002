// Package publicid hides IDs from outsiders. Rising IDs reveal order volume and
// invite crawling; a token reveals nothing, and cannot be guessed or altered.
//
// A token is one AES-256 block in 22 URL-safe characters: the ID's eight bytes
// followed by eight zero bytes, which decoding checks. A guess passes with a
// chance of 2^-64 for each key. The cipher's key is derived from the secret and
// the kind, so an order's token means nothing as an invoice's.
//
// The same ID always gives the same token. A token hides an ID; it does not
// replace checking who may see the row.
package publicid

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrInvalid is returned for a token that is malformed, altered, of another
// kind, or made with an unknown key. It does not say which, by design.
var ErrInvalid = errors.New("publicid: invalid token")

const (
	minKeyLength = 16
	tokenLength  = 22
)

// Strict refuses the other spellings of the last character's spare bits, so an
// ID has exactly one token for each key.
var encoding = base64.RawURLEncoding.Strict()

// Codec turns IDs of one kind into tokens and back. ID is the type of the key
// field, such as gormflake.SnowflakeID or int64. It is safe for concurrent use.
type Codec[ID ~int64 | ~uint64] struct {
	ciphers []cipher.Block // the first one encodes
}

// New returns a codec for a kind of ID, such as "order". The key is a random
// secret of at least 16 bytes. To rotate it, pass the new one as key and the old
// ones as retired: their tokens still decode.
func New[ID ~int64 | ~uint64](kind string, key []byte, retired ...[]byte) (*Codec[ID], error) {
	if kind == "" {
		return nil, errors.New(`publicid: the kind is empty: name what the IDs identify, such as "order"`)
	}
	c := new(Codec[ID])
	for i, secret := range append([][]byte{key}, retired...) {
		if len(secret) < minKeyLength {
			return nil, fmt.Errorf("publicid: key %d has %d bytes and needs at least %d: "+
				"make one with `openssl rand -base64 32`",
				i+1, len(secret), minKeyLength)
		}
		derived, err := hkdf.Key(sha256.New, secret, nil, "gormflake publicid 1 "+kind, 32)
		if err != nil {
			return nil, fmt.Errorf("publicid: %w", err)
		}
		block, err := aes.NewCipher(derived)
		if err != nil {
			return nil, fmt.Errorf("publicid: %w", err)
		}
		c.ciphers = append(c.ciphers, block)
	}
	return c, nil
}

// Encode returns the token of any ID, a legacy row's too.
func (c *Codec[ID]) Encode(id ID) string {
	var block [aes.BlockSize]byte
	binary.BigEndian.PutUint64(block[:], uint64(id))
	c.ciphers[0].Encrypt(block[:], block[:])
	return encoding.EncodeToString(block[:])
}

// Decode returns the ID of a token, or [ErrInvalid].
func (c *Codec[ID]) Decode(token string) (ID, error) {
	if len(token) != tokenLength {
		return 0, ErrInvalid
	}
	sealed, err := encoding.DecodeString(token)
	if err != nil || len(sealed) != aes.BlockSize { // the decoder skips line breaks
		return 0, ErrInvalid
	}
	var block [aes.BlockSize]byte
	for _, key := range c.ciphers {
		key.Decrypt(block[:], sealed)
		if binary.BigEndian.Uint64(block[8:]) == 0 {
			return ID(binary.BigEndian.Uint64(block[:])), nil
		}
	}
	return 0, ErrInvalid
}
