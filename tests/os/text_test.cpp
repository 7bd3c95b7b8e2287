#include "os/text.h"

#include <gtest/gtest.h>

namespace weft::os {

TEST(Printable, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(printable("a\x1b[2Jb\n\x7f"), "a\\x1b[2Jb\\x0a\\x7f");
  EXPECT_EQ(printable("\xc2\x9b"
                      "2J"),
            "\\x9b2J");
}

TEST(Printable, KeepsOtherText) { EXPECT_EQ(printable("naïve £5 {}"), "naïve £5 {}"); }

}  // namespace weft::os
