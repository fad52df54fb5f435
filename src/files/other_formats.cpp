#include "files/other_formats.h"

#include "support/error.h"

namespace surefuse::files {

void refuse_other_formats(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) fail("it is a Git LFS pointer; run 'git lfs pull'");
  // `torch.save` writes a zip archive with a pickle in it, or before 1.6 a pickle that starts with this
  // number.
  const bool is_zip = bytes.starts_with("PK");
  if ((is_zip && bytes.find("/data.pkl") != bytes.npos) ||
      (bytes.starts_with('\x80') &&
       bytes.substr(0, 32).find("\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8") != bytes.npos)) {
    fail(
        "it is a PyTorch checkpoint (a .pt file from torch.save), which only Python can load; "
        "save its tensors with safetensors.torch.save_file or numpy.save");
  }
  if (is_zip) fail("it is an .npz archive; unzip it, and give the .npy files inside");
}

}  // namespace surefuse::files
