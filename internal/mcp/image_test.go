package mcp

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImagesAreWithinWhatModelAPIsTake(t *testing.T) {
	encoded := func(encode func(*bytes.Buffer) error) []byte {
		var b bytes.Buffer
		require.NoError(t, encode(&b))
		return b.Bytes()
	}
	asPNG := func(picture image.Image) []byte {
		return encoded(func(b *bytes.Buffer) error { return png.Encode(b, picture) })
	}
	asJPEG := func(picture image.Image) []byte {
		return encoded(func(b *bytes.Buffer) error { return jpeg.Encode(b, picture, nil) })
	}
	asGIF := func(frames ...*image.Paletted) []byte {
		return encoded(func(b *bytes.Buffer) error {
			return gif.EncodeAll(b, &gif.GIF{Image: frames, Delay: make([]int, len(frames))})
		})
	}
	white := func(width, height int) image.Image {
		return &image.Gray{Pix: bytes.Repeat([]byte{255}, width*height), Stride: width, Rect: image.Rect(0, 0, width, height)}
	}
	frame := image.NewPaletted(image.Rect(0, 0, 3, 2), color.Palette{color.White})
	// Noise does not compress, so its PNG is just over the limit.
	const limit = maxImageSize / 100
	noise := image.NewNRGBA(image.Rect(0, 0, 100, 100))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	webp, err := base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
	require.NoError(t, err)
	vast := asPNG(white(1, 1))
	copy(vast[16:], "\x00\x01\x00\x00\x00\x01\x00\x00")
	binary.BigEndian.PutUint32(vast[29:], crc32.ChecksumIEEE(vast[12:29]))
	photo := asJPEG(white(100, 100))

	for name, c := range map[string]struct {
		file         []byte
		format, note string
		size         image.Point
	}{
		"a PNG":         {file: asPNG(white(2000, 2)), format: "png", size: image.Pt(2000, 2)},
		"a JPEG":        {file: photo, format: "jpeg", size: image.Pt(100, 100)},
		"a GIF":         {file: asGIF(frame), format: "gif", size: image.Pt(3, 2)},
		"a WebP":        {file: webp, format: "webp", size: image.Pt(1, 1)},
		"tall":          {file: asPNG(white(10, 9000)), format: "png", size: image.Pt(2, 2000), note: "10 by 9000"},
		"thin":          {file: asJPEG(white(8000, 1)), format: "jpeg", size: image.Pt(2000, 1), note: "8000 by 1"},
		"heavy":         {file: asPNG(noise), format: "jpeg", size: image.Pt(100, 100), note: "100 by 100"},
		"animated":      {file: asGIF(frame, frame), format: "png", size: image.Pt(3, 2), note: "first frame"},
		"a cut PNG":     {file: asPNG(noise.SubImage(image.Rect(0, 0, 9, 9)))[:60], note: "cut off"},
		"a cut header":  {file: vast[:20], note: "cut off"},
		"a cut JPEG":    {file: photo[:len(photo)-20], note: "cut off"},
		"a cut WebP":    {file: webp[:26], note: "cut off"},
		"a vast header": {file: vast, note: "65536 by 65536"},
		"a vast file":   {file: append(vast, make([]byte, maxImageFile)...), note: "over the limit"},
	} {
		r := readResult{Size: int64(len(c.file)), MediaType: http.DetectContentType(c.file)}
		require.NoError(t, r.takeImage(t.Context(), limit, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(c.file)), nil }), name)
		assert.Contains(t, r.Note, c.note, name)
		if c.format == "" {
			assert.Nil(t, r.image, name)
			continue
		}
		shown, format, err := image.Decode(bytes.NewReader(r.image))
		require.NoError(t, err, name)
		assert.Equal(t, []any{c.format, "image/" + c.format, c.size}, []any{format, r.MediaType, shown.Bounds().Size()}, name)
		assert.LessOrEqual(t, len(r.image), limit, name)
		assert.Equal(t, c.note == "", bytes.Equal(c.file, r.image), name)
		if name == "tall" || name == "thin" {
			assert.Equal(t, color.Gray{255}, color.GrayModel.Convert(shown.At(c.size.X-1, c.size.Y-1)), "%s is drawn to its last pixel", name)
		}
	}
}
