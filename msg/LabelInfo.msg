# The classes of the running model.
string model
string[] classes
std_msgs/ColorRGBA[] colors           # One for each class
